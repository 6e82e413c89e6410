# Turns packages that the host has unpacked into a working system. It runs as
# root in the builder VM.

export DEBIAN_FRONTEND=noninteractive DEBCONF_NONINTERACTIVE_SEEN=true LC_ALL=C

# There is no service manager, now or later.
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod 755 /usr/sbin/policy-rc.d
printf '127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n' >/etc/hosts
ln -s /usr/share/zoneinfo/Etc/UTC /etc/localtime

# base-files needs an awk before mawk can register itself as one.
ln -s mawk /usr/bin/awk

for script in /var/lib/dpkg/info/base-passwd.preinst /var/lib/dpkg/info/*.preinst; do
	package=${script##*/}
	package=${package%.preinst}
	DPKG_MAINTSCRIPT_PACKAGE=${package%:*} DPKG_MAINTSCRIPT_ARCH=@ARCH@ DPKG_MAINTSCRIPT_NAME=preinst \
		DPKG_ADMINDIR=/var/lib/dpkg DPKG_ROOT= "$script" install
done

# Every package may assume these without saying so.
dpkg --force-depends --configure base-passwd base-files
rm /usr/bin/awk
dpkg --force-depends --configure mawk
dpkg --configure --pending

useradd --uid 1000 --create-home --shell /bin/bash agent
install -d -o agent -g agent /workspace /memory
cat >/etc/sudoers.d/agent <<'END'
agent ALL=(ALL:ALL) NOPASSWD: ALL
# The package mirrors and certificates that the host passes on.
Defaults env_keep += "GO* npm_config_* PIP_* *_CA_BUNDLE NODE_EXTRA_CA_CERTS SSL_CERT_FILE"
END
chmod 440 /etc/sudoers.d/agent

rm -f /var/cache/debconf/*-old /var/lib/dpkg/*-old /var/log/*.log
