#!/usr/bin/env bash
# Builds a snapshot release, and gives an ordinary user with an empty home
# the archive, the deb and `go install` from a clone to work with in turn. The
# user gets a copy of the cache's images, which take minutes to build.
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
	for format in tar.gz deb rpm; do
		grep -q "_linux_$arch.$format\$" dist/checksums.txt
	done
	go version -m dist/sandbox_linux_"$arch"_*/sandbox | grep -F CGO_ENABLED=0 >/dev/null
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

for bin in archive deb/usr/bin go; do
	home=$work/home
	mkdir -p "$home/.cache/sandbox"/{refs,trees} "$home/project"
	for name in kernel headless disk-256G qemu; do
		cp -P "$cache/refs/$name" "$home/.cache/sandbox/refs"
		cp -a "$(realpath "$cache/refs/$name")" "$home/.cache/sandbox/trees"
	done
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
