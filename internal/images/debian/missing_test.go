package debian

import (
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/hint"
)

func TestMissing(t *testing.T) {
	index := ParseIndex([]byte(`Package: tool
Version: 1
Size: 1
Depends: current, gawk | mawk, removed

Package: current
Version: 1
Size: 1

Package: outdated
Version: 1.10
Size: 1

Package: patched
Version: 1
Size: 1

Package: removed
Version: 1
Size: 1

Package: gawk
Version: 1
Size: 1

Package: mawk
Version: 1
Size: 1
Provides: awk
`))
	status := []byte("Package: removed\nStatus: deinstall ok config-files\nVersion: 1\n\n")
	for name, version := range map[string]string{"current": "1", "outdated": "1.9", "patched": "1+deb13u1", "mawk": "1", "foreign": "1"} {
		status = append(status, "Package: "+name+"\nStatus: install ok installed\nVersion: "+version+"\n\n"...)
	}
	var names []string
	for _, p := range expect.Must(index.Missing(status, []string{"tool", "current"})) {
		names = append(names, p.Name)
	}
	expect.Equal(t, names, []string{"outdated", "removed", "tool"})

	for typed, cure := range map[string]string{"tol": `"tool"`, "awk": "provides it: mawk"} {
		_, err := index.Missing(status, []string{typed})
		expect.Error(t, err, "there is no package")
		expect.Contains(t, hint.Of(err), cure)
	}
}
