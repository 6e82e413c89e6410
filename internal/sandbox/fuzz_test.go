package sandbox

import (
	"path"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/folder"
	"github.com/sandbox/sandbox/internal/spec"
)

func FuzzPlacesInTheGuest(f *testing.F) {
	f.Add("/data/../opt/x:ro")
	f.Fuzz(func(t *testing.T, rest string) {
		check := func(guest string, err error) {
			if err == nil && (!path.IsAbs(guest) || path.Clean(guest) != guest || spec.Within(guest, "/proc") || guest == "/") {
				t.Fatalf("took %q", guest)
			}
		}
		mount, err := folder.Parse(".:"+rest, config.ProcessEnv().Abs)
		check(mount.Guest, err)
		disk, err := parseReadOnlyDisk(".:"+rest, config.ProcessEnv().Abs)
		check(disk.Guest, err)
	})
}
