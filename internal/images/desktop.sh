# Sets up the desktop's packages, which the host has unpacked over the headless
# system. It runs as root in the builder VM. $added names them, and the folder
# $upgrades has newer versions of those that were there before, if any.

export DEBIAN_FRONTEND=noninteractive DEBCONF_NONINTERACTIVE_SEEN=true LC_ALL=C

if [ -d "$upgrades" ]; then
	dpkg --force-depends --force-confold --install "$upgrades"*.deb
	rm -r "$upgrades"
fi

for package in $added; do
	for script in "/var/lib/dpkg/info/$package.preinst" "/var/lib/dpkg/info/$package:"*.preinst; do
		[ ! -e "$script" ] || DPKG_MAINTSCRIPT_PACKAGE=$package DPKG_MAINTSCRIPT_ARCH=$(dpkg --print-architecture) \
			DPKG_MAINTSCRIPT_NAME=preinst DPKG_ADMINDIR=/var/lib/dpkg DPKG_ROOT= "$script" install
	done
done
dpkg --force-unsafe-io --configure --pending

# Without these, every program that starts would scan the fonts and the icons.
fc-cache --system-only
for theme in /usr/share/icons/*/index.theme; do
	gtk-update-icon-cache --quiet --force "${theme%/*}" || true
done

rm -f /var/cache/debconf/*-old /var/lib/dpkg/*-old /var/log/*.log
