#!/usr/bin/env bash
# Gives the manifests of examples/kubernetes to a real API server, which has no node, and
# their containers' arguments to the sandbox on PATH.
set -euo pipefail
examples=$(realpath "$(dirname "$0")/../examples/kubernetes")
trap 'echo "kubernetes.sh: line $LINENO failed" >&2' ERR

work=$(mktemp -d)
servers=()
trap 'kill -9 "${servers[@]}" || true; wait 2>/dev/null; rm -rf "$work"' EXIT
cd "$work"

port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
token=$(openssl rand -hex 16)
echo "$token,test,1,system:masters" >tokens
openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test -addext subjectAltName=IP:127.0.0.1 2>/dev/null

# etcd wants a port even in the name of a Unix socket.
etcd --listen-client-urls unix://client:0 --advertise-client-urls unix://client:0 --listen-peer-urls unix://peer:0 >etcd.log 2>&1 &
servers+=($!)
kube-apiserver --etcd-servers unix://client:0 --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "$port" \
	--endpoint-reconciler-type none --tls-cert-file cert --tls-private-key-file key --token-auth-file tokens \
	--service-account-issuer test --service-account-key-file key --service-account-signing-key-file key >api.log 2>&1 &
servers+=($!)

k() {
	HOME=$work kubectl --kubeconfig /dev/null --server "https://127.0.0.1:$port" --certificate-authority cert --token "$token" \
		--namespace e2b --warnings-as-errors "$@"
}
until k get --raw /readyz >/dev/null 2>&1; do
	if ((SECONDS > 600)) || ! kill -0 "${servers[0]}" || ! kill -0 "${servers[1]}"; then
		tail etcd.log api.log >&2
		exit 1
	fi
	sleep 0.5
done

k create namespace e2b
k label namespace e2b pod-security.kubernetes.io/warn=restricted
k apply --validate=strict --filename "$examples"
k get job/fan-out statefulset/serve service/api --output json >applied.json

python3 - <<'END'
import json, subprocess
from itertools import takewhile

job, serve, service = (item["spec"] for item in json.load(open("applied.json"))["items"])
assert job["completionMode"] == "Indexed"

for pod in job["template"]["spec"], serve["template"]["spec"]:
    for container in pod["initContainers"] + pod["containers"]:
        assert {"name": "SANDBOX_DRIVER", "value": "firecracker"} in container["env"]
        assert container["resources"]["limits"]["devices.kubevirt.io/kvm"] == "1"
        # With --help, sandbox parses the flags and does nothing.
        args = takewhile(lambda arg: arg != "--", container["args"])
        assert b"Available Commands" not in subprocess.check_output(["sandbox", *args, "--help"])

(server,) = serve["template"]["spec"]["containers"]
probe = server["readinessProbe"]["httpGet"]
assert probe["path"] == "/health" and f"--listen=:{probe['port']}" in server["args"]
assert service["ports"][0]["targetPort"] == probe["port"]
assert service["selector"] == serve["template"]["metadata"]["labels"]
END
echo "ok  kubernetes"
