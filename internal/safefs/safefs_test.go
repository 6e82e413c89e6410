package safefs

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

type verdict struct{ local, valid, dotGit bool }

var paths = map[verdict][]string{
	{}:                          {"", "/", "/etc", "..", "../a", "a/../b", "a/..", "./a", "a/.", "a//b", "a/"},
	{local: true}:               {".", "a\x00b", strings.Repeat("a", MaxName+1)},
	{local: true, valid: true}:  {"a", "a/b", "...", "..a", "\xff/\xfe", ".gitignore", "a.git", "git~2", strings.Repeat("a", MaxName)},
	{local: true, dotGit: true}: {".git", "a/.git/b", ".GiT", ".git. ", "GIT~1", ".g\u200cit", "\u034f.git", ".git\ufe0f", `x\.git`, ".git::$DATA"},
	{dotGit: true}:              {"/a/.git", "../.git/config"},
}

func TestPaths(t *testing.T) {
	for want, list := range paths {
		for _, p := range list {
			if got := (verdict{IsLocal(p), ValidPath(p), HasDotGit(p)}); got != want {
				t.Errorf("%q: got %+v, want %+v", p, got, want)
			}
		}
	}
}

func TestNoLinkIsFollowed(t *testing.T) {
	dir := expect.Must(filepath.EvalSymlinks(t.TempDir()))
	root := expect.Must(OpenRoot(dir))
	defer root.Close()
	if err := errors.Join(root.MkdirAll(".git/hooks", 0o700), root.Symlink(".git", "link"), root.WriteFile("file", nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	for name, missing := range map[string]bool{"link": false, "file": false, "absent": true} {
		_, err := OpenDir(root, "top/"+name)
		expect.Is(t, err, NotDirError{"top/" + name, missing})
		expect.Equal(t, IsRealDir(root, name), false)
	}
	expect.Must(OpenDir(root, ".git")).Close()
	expect.Equal(t, IsRealDir(root, ".git/hooks"), true)
	expect.Equal(t, IsRealDir(root, "link/hooks"), false)

	_, err := OpenRoot(dir + "/link/hooks")
	expect.Error(t, err, "has become a link")
	hooks := expect.Must(root.Open("link/hooks"))
	defer hooks.Close()
	expect.Equal(t, expect.Must(RealPath(hooks)), dir+"/.git/hooks")
}

func FuzzPaths(f *testing.F) {
	for _, list := range paths {
		for _, p := range list {
			f.Add(p)
		}
	}
	f.Fuzz(func(t *testing.T, p string) {
		if IsLocal(p) != (filepath.IsLocal(p) && filepath.Clean(p) == p) {
			t.Errorf("IsLocal(%q) disagrees with package filepath", p)
		}
		if ValidPath(p) && (!IsLocal(p) || HasDotGit(p) || filepath.Join("/top", p) != "/top/"+p) {
			t.Errorf("%q is valid, but is not confined", p)
		}
		if slices.Contains(strings.Split(strings.ToLower(p), "/"), ".git") && !HasDotGit(p) {
			t.Errorf("%q passes through .git", p)
		}
	})
}
