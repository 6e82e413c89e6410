package boot

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
)

// warnings is a Reporter that keeps only those.
type warnings []string

func (w *warnings) Warnf(format string, args ...any)       { *w = append(*w, fmt.Sprintf(format, args...)) }
func (*warnings) Notef(string, ...any)                     {}
func (*warnings) Task(string, int64) (func(int64), func()) { return func(int64) {}, func() {} }
func (*warnings) Spin(string) func()                       { return func() {} }

func TestPinningReadOnlyDisks(t *testing.T) {
	top := expect.Files{"data/home/sandboxes/box": expect.Dir, "link": "-> data", "cache": expect.Dir, "skills/a": "a"}.Write(t, t.TempDir())
	var warned warnings
	h := Host{Home: state.Home(top + "/data/home"), Cache: store.Store{Dir: top + "/cache"}, Report: &warned}
	box := expect.Must(h.Home.Dir("box"))
	pin := func(old []state.PinnedDisk, disks ...spec.ReadOnlyDisk) ([]state.PinnedDisk, error) {
		return h.pinReadOnly(t.Context(), box, h.library(spec.QEMU), old, state.Record{ReadOnly: disks})
	}
	skills := spec.ReadOnlyDisk{Source: top + "/skills", Guest: "/opt/skills"}
	for want, disks := range map[string][]spec.ReadOnlyDisk{
		"data: it holds sandbox's own":      {{Source: top + "/data", Guest: "/opt"}},
		"link: it has become a link":        {{Source: top + "/link", Guest: "/opt"}},
		"sandboxes: it holds sandbox's own": {{Source: top + "/data/home/sandboxes", Guest: "/opt"}},
		"cache: it holds sandbox's own":     {{Source: top + "/cache", Guest: "/opt"}},
		"no such file":                      {{Source: top + "/missing", Guest: "/opt"}},
		"not a directory":                   {{Source: top + "/skills/a", Guest: "/opt"}},
		"/opt/skills and /opt overlap":      {skills, {Source: top + "/skills", Guest: "/opt"}},
		"cannot have 9":                     make([]spec.ReadOnlyDisk, maxReadOnly+1),
	} {
		_, err := pin(nil, disks...)
		expect.Error(t, err, want)
	}

	// prune takes a disk from the cache only once no sandbox has it.
	pinned := expect.Must(pin(nil, skills))
	cached := func() int {
		expect.Must(h.Cache.Prune(t.Context(), h.Home.Copies(), h.IsStale))
		return len(expect.Must(h.Cache.Names()))
	}
	expect.Equal(t, cached(), 1)

	// A sandbox whose folder has gone must still start.
	expect.OK(t, os.RemoveAll(skills.Source))
	expect.Equal(t, expect.Must(pin(pinned, skills)), pinned)
	expect.Contains(t, fmt.Sprint(warned), "/opt/skills stays as it was packed last")

	box.UnpinUnused()
	expect.Equal(t, expect.Must(filepath.Glob(box.Pin("*"))), nil)
	expect.Equal(t, cached(), 0)
}
