package folder

import (
	"path/filepath"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestParse(t *testing.T) {
	dir := expect.Must(filepath.EvalSymlinks(t.TempDir()))
	t.Chdir(expect.Files{"data": expect.Dir, "a:b": expect.Dir, "file": "", "link": "-> data", ".Git/hooks": expect.Dir}.Write(t, dir))
	t.Setenv("HOME", dir)
	for spec, want := range map[string]Mount{
		"data:/data/":      {dir + "/data", "/data", ReadWrite},
		"link:/x/../y:ro":  {dir + "/data", "/y", ReadOnly},
		"a:b:/running:git": {dir + "/a:b", "/running", WithGit},
		"~/data:/usr/src":  {dir + "/data", "/usr/src", ReadWrite},
		".Git/hooks:/x:ro": {dir + "/.Git/hooks", "/x", ReadOnly},
	} {
		expect.Equal(t, expect.Must(Parse(spec)), want)
	}
	for spec, want := range map[string]string{
		"data": "not HOST:GUEST", ":/x": "not HOST:GUEST", "data:x": "not HOST:GUEST", "data:/x:rx": "not HOST:GUEST",
		"gone:/x": "no folder gone", "file:/x": "not a folder", ".Git/hooks:/x": "part of a .git",
		"data:/": "needs its own", "data:/etc/": "needs its own", "data:/proc/1": "needs its own", "data:/memory": "needs its own",
	} {
		_, err := Parse(spec)
		expect.Error(t, err, want)
	}
}

func TestMerge(t *testing.T) {
	a, ab, other := Mount{"/1", "/a", ReadWrite}, Mount{"/2", "/ab", ReadWrite}, Mount{"/3", "/a", ReadOnly}
	old := []Mount{a}
	expect.Equal(t, expect.Must(Merge(old, []Mount{ab, other})), []Mount{other, ab})
	expect.Equal(t, old, []Mount{a})
	_, err := Merge(old, []Mount{{"/2", "/a/b", ReadWrite}})
	expect.Error(t, err, "cannot nest")
}
