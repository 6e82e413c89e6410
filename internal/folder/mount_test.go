package folder

import (
	"path/filepath"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/spec"
)

func TestParse(t *testing.T) {
	dir := expect.Must(filepath.EvalSymlinks(t.TempDir()))
	t.Chdir(expect.Files{"data": expect.Dir, "a:b": expect.Dir, "file": "", "link": "-> data", ".Git/hooks": expect.Dir}.Write(t, dir))
	t.Setenv("HOME", dir)
	for text, want := range map[string]spec.Mount{
		"file:/x":          {Host: dir + "/file", Guest: "/x", Access: spec.ReadWrite, IsFile: true},
		"data:/data/":      {Host: dir + "/data", Guest: "/data", Access: spec.ReadWrite},
		"link:/x/../y:ro":  {Host: dir + "/data", Guest: "/y", Access: spec.ReadOnly},
		"a:b:/running:git": {Host: dir + "/a:b", Guest: "/running", Access: spec.WithGit},
		"~/data:/usr/src":  {Host: dir + "/data", Guest: "/usr/src", Access: spec.ReadWrite},
		".Git/hooks:/x:ro": {Host: dir + "/.Git/hooks", Guest: "/x", Access: spec.ReadOnly},
	} {
		expect.Equal(t, expect.Must(Parse(text, config.ProcessEnv().Abs)), want)
	}
	for text, want := range map[string]string{
		"data": "not HOST:GUEST", ":/x": "not HOST:GUEST", "data:x": "not HOST:GUEST", "data:/x:rx": "not HOST:GUEST",
		"gone:/x": "no folder or file gone", "/dev/null:/x": "not a folder or a plain file", ".Git/hooks:/x": "part of a .git",
		"file:/etc/hosts": "needs its own", "data:/": "needs its own", "data:/etc/": "needs its own", "data:/proc/1": "needs its own", "data:/memory": "needs its own",
	} {
		_, err := Parse(text, config.ProcessEnv().Abs)
		expect.Error(t, err, want)
	}
}

func TestMerge(t *testing.T) {
	a, ab, other := spec.Mount{Host: "/1", Guest: "/a", Access: spec.ReadWrite}, spec.Mount{Host: "/2", Guest: "/ab", Access: spec.ReadWrite}, spec.Mount{Host: "/3", Guest: "/a", Access: spec.ReadOnly}
	old := []spec.Mount{a}
	expect.Equal(t, expect.Must(spec.MergeMounts(old, []spec.Mount{ab, other})), []spec.Mount{other, ab})
	expect.Equal(t, old, []spec.Mount{a})
	_, err := spec.MergeMounts(old, []spec.Mount{{Host: "/2", Guest: "/a/b", Access: spec.ReadWrite}})
	expect.Error(t, err, "cannot nest")
}
