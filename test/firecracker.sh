#!/usr/bin/env bash
# Runs the VM tests (`test`), those that need the desktop (`slow`) or the benchmarks
# (`bench`) on real Firecracker: directly where KVM works, else inside an emulated
# sandbox, whose CPU offers KVM.
# There they run as an ordinary user, or as SANDBOX_TEST_USER.
# Further arguments go to each test binary, or to the benchmark.
set -euo pipefail
cd "$(dirname "$0")/.."
mode=$1
shift

suites=(internal/vm/vmtest test/scenarios)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
bin=$work/bin
export CGO_ENABLED=0
go build -o "$bin/sandbox" ./cmd/sandbox

if grep -qwE 'vmx|svm' /proc/cpuinfo && [ -w /dev/kvm ]; then
	export SANDBOX_DRIVER=firecracker
	case $mode in
	test) go test -timeout 60m -count 1 "${suites[@]/#/./}" "$@" ;;
	slow) go test -timeout 60m -count 1 -tags slow -run '^TestSlow' ./test/scenarios "$@" ;;
	bench) go run ./test/bench "$@" ;;
	esac
	exit
fi

firecracker=$(command -v "${SANDBOX_FIRECRACKER:-firecracker}") || {
	echo "no Firecracker: put 1.17 or later on PATH, or set SANDBOX_FIRECRACKER" >&2
	exit 1
}
cp "$firecracker" "$bin/firecracker"
artifacts=(kernel headless disk-256G)
omit=(--exclude wide --exclude slow)
cpus=
ram=6G
case $mode in
test)
	cpus=1
	CGO_ENABLED=1 go build -o "$bin/sandbox-cgo" ./cmd/sandbox
	for suite in "${suites[@]}"; do
		go test -c -o "$bin/${suite##*/}.test" "./$suite"
	done
	;;
slow)
	go test -c -tags slow -o "$bin/scenarios.test" ./test/scenarios
	"$bin/sandbox" image pull desktop --driver qemu
	artifacts+=(desktop-programs desktop novnc)
	omit=()
	# The others would take hours.
	set -- -test.run '^TestSlowScripts$/^desktop-life$' "$@"
	;;
bench)
	go build -o "$bin/bench" ./test/bench
	ram=10G # for a sandbox of 8G
	;;
esac

export SANDBOX_HOME=$work/home SANDBOX_CONFIG=$work SANDBOX_DRIVER=qemu SANDBOX_NAME=outer
# Outside the checkout, which would be copied in.
sandbox() { env -C / "$bin/sandbox" "$@"; }
trap 'sandbox rm -f; rm -rf "$work"' EXIT
# With more than one outer CPU, nested restores fail now and then.
sandbox up --cpus 1 --ram $ram
sandbox cp "$bin/." :/usr/local/bin
tar -c -C test/scenarios "${omit[@]}" testdata | sandbox exec -- tar -x

cache=${SANDBOX_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/sandbox}
# A file "changes" whenever another sandbox links to it.
pack() { tar -c --warning=no-file-changed -C "$cache" -T - || [ $? = 1 ]; }
for name in "${artifacts[@]}"; do
	echo "refs/$name"
	echo "refs/$(readlink "$cache/refs/$name")" | sed 's,refs/\.\./,,'
done | pack | sandbox exec -- sh -c 'mkdir cache && tar -x -C cache'
# The tests would update an old image, and there is no mirror inside.
sandbox exec -- sh -c 'touch -h cache/refs/*' </dev/null

# The default is an ordinary user, since root passes checks that a user's VMM has to meet.
user=${SANDBOX_TEST_USER:-agent}
sandbox exec -T -u root -- bash -euc '
	chown -R "$0": cache
	for module in cache/refs/kernel/kvm/*; do
		perl -e "syscall(313, 0, my \$none = q(), 0) == 0 or die qq(finit_module: \$!)" <"$module"
	done
	chmod 666 /dev/kvm
	sync
' "$user" </dev/null

sandbox exec -T -u "$user" -e SANDBOX_DRIVER=firecracker -e SANDBOX_CACHE=/workspace/cache \
	-e SANDBOX_TEST_BINARIES=/usr/local/bin -e SANDBOX_TEST_CPUS=$cpus -- bash -euc '
	echo "$(firecracker --version | head -1), as $(id -un)"
	if [ "$0" = bench ]; then exec bench -nested "$@"; fi
	status=0
	for suite in /usr/local/bin/*.test; do
		"$suite" -test.timeout 70m "$@" && echo "ok  ${suite##*/} on Firecracker, nested" || status=1
	done
	exit $status
' "$mode" "$@" </dev/null
