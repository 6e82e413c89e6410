#!/usr/bin/env bash
# Builds a snapshot release, and gives an ordinary user with an empty home
# the archive, the deb, `go install` from a clone and the container image to work
# with in turn. The user gets a copy of the cache's images, which take minutes to build.
set -euo pipefail
cd "$(dirname "$0")/.."
trap 'echo "release.sh: line $LINENO failed" >&2' ERR

# Not in TMPDIR, which the user may be unable to reach.
work=$(mktemp -d /tmp/sandbox-release.XXXXXX)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"

# A repository of its own has the uncommitted edits, and a version even where this is a linked work tree.
mkdir "$work/source"
tar -c --exclude ./.git --exclude ./bin --exclude ./dist . | tar -x --no-same-owner -C "$work/source"
cd "$work/source"
git init --quiet --initial-branch main
git add --all
git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit --quiet --no-verify --message snapshot

goreleaser check
goreleaser release --snapshot --clean

(cd dist && sha256sum --check --quiet checksums.txt)
for arch in amd64 arm64; do
	for format in tar.gz deb rpm image.tar; do
		grep -q "_linux_$arch.$format\$" dist/checksums.txt
	done
	go version -m dist/sandbox_linux_"$arch"_*/sandbox | grep -F CGO_ENABLED=0 >/dev/null
	[ "$(skopeo inspect --format '{{.Architecture}}' docker-archive:"$(echo dist/*_"$arch".image.tar)")" = "$arch" ]
done

arch=$(go env GOARCH)

mkdir -p "$work/archive" "$work/deb/var/lib/dpkg"
tar -x -f dist/*_linux_"$arch".tar.gz -C "$work/archive"
PATH=$PATH:/usr/sbin:/sbin dpkg --root "$work/deb" --log /dev/null --force-not-root \
	--path-include '*' --install dist/*_linux_"$arch".deb
"$work/archive/sandbox" version | grep -F "sandbox v"
git clone --quiet "file://$PWD" "$work/clone"
GOBIN=$work/go go -C "$work/clone" install ./cmd/sandbox

for share in "$work/archive/share" "$work/deb/usr/share"; do
	man --manpath "$share/man" sandbox-snapshot-save | grep -F 'sandbox snapshot save TAG' >/dev/null
	grep -q __complete "$share/bash-completion/completions/sandbox"
	grep -q __complete "$share/fish/vendor_completions.d/sandbox.fish"
	grep -q __complete "$share"/zsh/*/_sandbox
done

SANDBOX_DRIVER=qemu "$work/archive/sandbox" image pull
cache=${SANDBOX_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/sandbox}

copy_images() {
	mkdir -p "$1/.cache/sandbox"/{refs,trees}
	for name in kernel headless disk-256G qemu; do
		cp -P "$cache/refs/$name" "$1/.cache/sandbox/refs"
		cp -a "$(realpath "$cache/refs/$name")" "$1/.cache/sandbox/trees"
	done
}

for bin in archive deb/usr/bin go; do
	home=$work/home
	mkdir -p "$home/project"
	copy_images "$home"
	become=()
	if [ "$(id -u)" = 0 ]; then
		chown -R 65534:65534 "$home"
		become=(setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps -all)
	fi
	"${become[@]}" env -i -C "$home/project" HOME="$home" PATH="$work/$bin:/usr/bin:/bin" \
		SANDBOX_DRIVER=qemu SANDBOX_KEYRING=off SANDBOX_BOOT_TIMEOUT=15m sh -euc '
		trap "sandbox down --all" EXIT
		sandbox version
		sandbox init
		sandbox memory init
		sandbox up --ram 512M
		sandbox exec -- sh -ec "hostname >proof; sandbox memory note xylophone"
		sandbox apply
		sandbox rm
		grep -x project proof
		sandbox memory search xylophone
	' </dev/null
	rm -rf "$home"
	echo "ok  $bin"
done

# The image runs under runc, with the user and the variables that it names, and with no network or /dev/kvm.
skopeo copy --quiet docker-archive:"$(echo dist/*_"$arch".image.tar)" "oci:$work/layout:image"
rootless=()
[ "$(id -u)" = 0 ] || rootless=(--rootless)
umoci unpack "${rootless[@]}" --image "$work/layout:image" "$work/bundle"
root=$work/bundle/rootfs
cmp "$root/usr/bin/sandbox" "$work/archive/sandbox"
openssl storeutl -noout -text -certs "$root/etc/ssl/certs/ca-certificates.crt" | grep -F 'ISRG Root X1' >/dev/null
copy_images "$root/home/sandbox"
[ "$(id -u)" != 0 ] || chown -R --reference "$root/home/sandbox" "$root/home/sandbox/.cache"

in_image() {
	mkdir -p "$work/container"
	python3 - "$work/bundle" "$@" >"$work/container/config.json" <<-'END'
		import json, os, sys
		config = json.load(open(sys.argv[1] + "/config.json"))
		config["root"]["path"] = sys.argv[1] + "/rootfs"
		process = config["process"]
		assert os.getuid() != 0 or process["user"]["uid"] == 65532
		if os.getuid() != 0:  # runc maps an ordinary user only to the container's root
		    process["user"] = {"uid": 0, "gid": 0}
		process.update(terminal=False, capabilities={}, rlimits=[])
		process["args"] += sys.argv[2:]
		process["env"].append("SANDBOX_BOOT_TIMEOUT=15m")
		json.dump(config, sys.stdout)
	END
	runc --root "$work/runc" run --bundle "$work/container" "${work##*/}" </dev/null
}
in_image run -- true 2>&1 | tee "$work/refusal" && exit 1
grep -qF 'cannot run Firecracker' "$work/refusal"
in_image run --driver qemu --ram 512M --cold -- echo xylophone | grep -x xylophone
echo "ok  image"

PATH=$work/archive:$PATH test/kubernetes.sh
