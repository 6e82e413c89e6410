package config_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
)

func TestHomeAndCacheFollowTheEnvironment(t *testing.T) {
	for _, c := range []struct{ own, xdg, user, home, cache, err string }{
		{"mine", "/xdg", "/me", expect.Must(os.Getwd()) + "/mine", expect.Must(os.Getwd()) + "/mine", ""},
		{"", "/xdg", "/me", "/xdg/data/sandbox", "/xdg/cache/sandbox", ""},
		{"", "relative", "/me", "/me/.local/share/sandbox", "/me/.cache/sandbox", ""},
		{"", "relative", "", "", "", "HOME is not set"},
	} {
		for key, value := range map[string]string{
			"SANDBOX_HOME": c.own, "SANDBOX_CACHE": c.own, "XDG_DATA_HOME": c.xdg + "/data", "XDG_CACHE_HOME": c.xdg + "/cache", "HOME": c.user,
		} {
			t.Setenv(key, value)
		}
		home, err := config.ProcessEnv().Home()
		expect.Error(t, err, c.err)
		cache, err := config.ProcessEnv().Cache()
		expect.Error(t, err, c.err)
		expect.Equal(t, []string{home, cache}, []string{c.home, c.cache})
	}
}

func TestTheProjectIsTheNearestFileElseTheWorkTree(t *testing.T) {
	root := expect.Files{
		"app/sandbox.toml": "", "app/vendor/.git": expect.Dir, "app/api/sandbox.toml": "", "app/api/src": expect.Dir,
		"tree/.git": "gitdir: elsewhere", "tree/src": expect.Dir, "link": "-> tree/src",
	}.Write(t, expect.Must(filepath.EvalSymlinks(t.TempDir())))
	for dir, want := range map[string]string{"app": "app", "app/vendor": "app", "app/api/src": "app/api", "tree/src": "tree", "link": "tree"} {
		expect.Equal(t, expect.Must(config.FindProject(filepath.Join(root, dir))), filepath.Join(root, want))
	}
	expect.Equal(t, expect.Must(config.FindProject("/proc")), "")
}
