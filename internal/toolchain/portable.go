package toolchain

import (
	"debug/elf"
	"path/filepath"
	"slices"
	"strings"

	"deps.dev/util/semver"
)

// guestGlibc is the version of Debian 13's C library.
const guestGlibc = "2.41"

// guestLibraries are those of the headless image that a toolchain may count on.
var guestLibraries = []string{
	"ld-linux-x86-64.so.2", "ld-linux-aarch64.so.1", "libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1",
	"libresolv.so.2", "libcrypt.so.1", "libgcc_s.so.1", "libstdc++.so.6", "libz.so.1", "libssl.so.3", "libcrypto.so.3", "libsqlite3.so.0", "libffi.so.8",
}

// isPortable reports whether the programs of the installation in dir need only its own libraries and a guest's.
func (l *layout) isPortable(dir string) bool {
	return !slices.ContainsFunc(matches(dir, l.programs...), func(name string) bool { return !runsInGuest(dir, name) })
}

func runsInGuest(dir, program string) bool {
	f, err := elf.Open(filepath.Join(dir, program))
	if err != nil {
		return false
	}
	defer f.Close()
	if section := f.Section(".interp"); section != nil {
		if loader, _ := section.Data(); !strings.HasPrefix(string(loader), "/lib") {
			return false // as on NixOS
		}
	}
	libraries, err := f.ImportedLibraries()
	if err != nil || slices.ContainsFunc(libraries, func(name string) bool {
		return !slices.Contains(guestLibraries, name) && len(matches(dir, "lib/"+filepath.Base(name))) == 0
	}) {
		return false
	}
	versions, _ := f.DynamicVersionNeeds() // a static program has none
	for _, library := range versions {
		for _, need := range library.Needs {
			if version, isGlibc := strings.CutPrefix(need.Dep, "GLIBC_"); isGlibc && IsRelease(version) && semver.NPM.Compare(version, guestGlibc) > 0 {
				return false
			}
		}
	}
	return true
}
