package debian_test

import (
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/images/debian"
)

var index = debian.ParseIndex([]byte(strings.NewReplacer("; ", "\n", "\n", "\nSize: 1\n\n").Replace(`Package: libc; Priority: required; Depends: libgcc
Package: libgcc; Pre-Depends: libc (>= 2)
Package: gawk; Provides: awk (= 1), gnu-awk
Package: mawk; Essential: yes; Provides: awk; Depends: libc:any
Package: script; Depends: awk; Recommends: libc
Package: either; Depends: gone | gawk | mawk
Package: broken; Depends: gone
Package: hopeless; Depends: gone | lost
Package: kernel; Version: 6.9; SHA256: old
Package: kernel; Version: 6.12; SHA256: new; Depends: gawk (= 1), script
Package: kernel; Version: 6.12~rc1; SHA256: old
`)))

func TestResolve(t *testing.T) {
	for _, c := range []struct{ names, want, err string }{
		{"libc", "libc libgcc", ""},
		{"script", "gawk script", ""},
		{"either", "either gawk", ""},
		{"script either mawk", "either libc libgcc mawk script", ""},
		{"broken", "", `no package "gone"`},
		{"hopeless", "", "provides gone | lost"},
	} {
		packages, err := index.Resolve(strings.Fields(c.names)...)
		expect.Error(t, err, c.err)
		var got []string
		for _, p := range packages {
			got = append(got, p.Name)
		}
		expect.Equal(t, strings.Join(got, " "), c.want)
	}
}

func TestIndex(t *testing.T) {
	kernel := expect.Must(index.Package("kernel"))
	expect.Equal(t, kernel.Version, "6.12")
	expect.Equal(t, kernel.FirstNeed(), "gawk")
	expect.Equal(t, index.Required(), []string{"libc", "mawk"})
	for sum, same := range map[string]bool{"new": true, "old": false} {
		expect.Equal(t, debian.Fingerprint([]debian.Package{kernel}) == debian.Fingerprint([]debian.Package{{SHA256: sum}}), same)
	}
}
