package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/spec"
)

func TestAProfileAndAnImageOutrankEachOther(t *testing.T) {
	base := func(flags Settings, file config.File) string {
		file.Path = "/project/sandbox.toml"
		return record{Settings: expect.Must(resolve(flags, file))}.imageSpec().Base
	}
	profile, image := Settings{Profile: "headless"}, Settings{Image: "ubuntu"}
	expect.Equal(t, base(Settings{}, config.File{Image: "./out:v1"}), "/project/out:v1")
	expect.Equal(t, base(profile, config.File{Image: "alpine"}), "headless")
	expect.Equal(t, base(image, config.File{Profile: "headless"}), "ubuntu")
	expect.Equal(t, base(profile.over(image), config.File{}), "headless")
	expect.Equal(t, base(Settings{}.over(image.over(profile)), config.File{}), "ubuntu")
	_, err := resolve(Settings{}, config.File{Profile: "headless", Image: "ubuntu"})
	expect.Error(t, err, "sandbox.toml: there is both")
}

func TestParseReadOnlyDisk(t *testing.T) {
	t.Chdir("/")
	expect.Equal(t, expect.Must(ParseReadOnlyDisk("a:b:/opt//runs/")), spec.ReadOnlyDisk{Source: "/a:b", Guest: "/opt/runs"})
	for text, want := range map[string]string{
		"a:/runs": "", "a": "absolute path", ":/opt": "absolute path", "a:opt": "absolute path", "a:/opt:ro": "absolute path",
		"a:/": "share a place", "a:/opt/../workspace/x": "with /workspace",
	} {
		_, err := ParseReadOnlyDisk(text)
		expect.Error(t, err, want)
	}
}

// warnings is a Reporter that keeps only those.
type warnings []string

func (w *warnings) Warnf(format string, args ...any)       { *w = append(*w, fmt.Sprintf(format, args...)) }
func (*warnings) Task(string, int64) (func(int64), func()) { return func(int64) {}, func() {} }
func (*warnings) Spin(string) func()                       { return func() {} }

func TestPinningReadOnlyDisks(t *testing.T) {
	top := expect.Files{"data/home/sandboxes/box": expect.Dir, "link": "-> data", "cache": expect.Dir, "skills/a": "a"}.Write(t, t.TempDir())
	var warned warnings
	m := &Manager{Home: top + "/data/home", Store: store.Store{Dir: top + "/cache"}, Report: &warned}
	pin := func(old []pinnedDisk, disks ...spec.ReadOnlyDisk) ([]pinnedDisk, error) {
		return m.pinReadOnly(t.Context(), m.dir("box"), m.library(QEMU), old, record{ReadOnly: disks})
	}
	skills := spec.ReadOnlyDisk{Source: top + "/skills", Guest: "/opt/skills"}
	for want, disks := range map[string][]spec.ReadOnlyDisk{
		"data: it holds sandbox's own":      {expect.Must(ParseReadOnlyDisk(top + "/link:/opt"))},
		"link: it has become a link":        {{Source: top + "/link", Guest: "/opt"}},
		"sandboxes: it holds sandbox's own": {{Source: m.root(), Guest: "/opt"}},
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
		expect.Must(m.Prune(t.Context()))
		return len(expect.Must(m.Store.Names()))
	}
	expect.Equal(t, cached(), 1)

	// A sandbox whose folder has gone must still start.
	expect.OK(t, os.RemoveAll(skills.Source))
	expect.Equal(t, expect.Must(pin(pinned, skills)), pinned)
	expect.Contains(t, fmt.Sprint(warned), "/opt/skills stays as it was packed last")

	m.dir("box").unpinUnused()
	expect.Equal(t, expect.Must(filepath.Glob(m.dir("box").file("*"))), nil)
	expect.Equal(t, cached(), 0)
}
