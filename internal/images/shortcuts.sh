# Runs before headless.sh, and changes only how long that takes. Under emulation
# the packages' scripts spend most of their time starting programs.

mkdir /run/real /run/standin

# cover FILE shows standard input in the place of FILE, and leaves the image alone.
cover() {
	cat >"/run/standin/${1##*/}"
	chmod 755 "/run/standin/${1##*/}"
	mount --no-mtab --bind "/run/standin/${1##*/}" "$1"
}

# skip PROGRAM PATTERN makes PROGRAM succeed at once if its arguments match.
skip() {
	cp "$1" /run/real
	printf '#!/bin/sh\ncase "$*" in %s) ;; *) exec /run/real/%s "$@" ;; esac\n' "$2" "${1##*/}" | cover "$1"
}

# A new system has no obsolete settings, and no unit that is masked or disabled.
skip /usr/bin/dpkg-maintscript-helper 'rm_conffile*'
skip /usr/bin/deb-systemd-helper 'unmask*|--quiet?was-enabled*'

# Without this test the script trusts the same certificates, but does not search for each.
config=/var/lib/dpkg/info/ca-certificates.config
sed 's,^if test -d /usr/share/ca-certificates;,if false;,' $config | cover $config

# dpkg runs one script at a time, so its two longest jobs are done beside it.
skip /usr/sbin/update-ca-certificates '*'
LC_ALL=C nice /run/real/update-ca-certificates --default --certsconf /dev/null --hooksdir '' &
certificates=$!

# Python's scripts compile the files that dpkg lists, so they get empty lists.
lists=$(echo /var/lib/dpkg/info/libpython3.*-minimal:*.list /var/lib/dpkg/info/libpython3.*-stdlib:*.list)
sources=$(grep -h '^/usr/lib/python3\.[0-9]*/.*\.py$' $lists)
nice python3 -E -S -m py_compile $sources &
bytecode=$!
for list in $lists; do
	cover "$list" </dev/null
done

trap 'status=$?; [ $status != 0 ] || { wait $certificates && wait $bytecode; } || status=$?; exit $status' EXIT
