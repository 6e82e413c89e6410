package config_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/spec"
)

func TestInitWritesATrustedFileWhoseExamplesWork(t *testing.T) {
	env, dir := config.ProcessEnv, projectWith(t, "")
	install := []string{`pip install '.[a]' "b" \`, strings.Repeat("long ", 30)}
	expect.OK(t, env().Init(dir, []string{"go@1.26"}, install))
	f := expect.Must(env().Load(dir))
	expect.Equal(t, f.Toolchains, []string{"go@1.26"})
	expect.Equal(t, f.Install, install)

	expect.OK(t, env().Init(dir, nil, nil))
	text := expect.Must(os.ReadFile(filepath.Join(dir, config.FileName)))
	writeSettings(t, dir, regexp.MustCompile(`(?m)^# (\w+ +=)`).ReplaceAllString(string(text), "$1"))
	if f, _, err := env().Trust(dir); err != nil || f.Settings.CPUs == 0 || len(f.Workspace.Include)*len(f.Install)*len(f.Settings.Env) == 0 {
		t.Errorf("the examples give %+v, %v", f, err)
	}
}

func TestVariablesAddUpAcrossFilesAndFlags(t *testing.T) {
	dir := projectWith(t, "[env]\nA = 'file'\nB = 2\nC = true\nD = ''")
	t.Setenv("SANDBOX_CONFIG", t.TempDir())
	env := config.ProcessEnv().With("OF_HOST", "x")
	file, _, err := env.Trust(dir)
	expect.OK(t, err)
	older := expect.Must(env.ParseFlags(map[string][]string{"env": {"A=old", "E=1"}, "no-env": {"B", "C"}}))
	newer := expect.Must(env.ParseFlags(map[string][]string{"env": {"A=a=b", "B=back", "OF_HOST", "UNSET_ON_HOST"}, "no-env": {"E"}}))
	got := map[string]string{}
	for _, v := range spec.Values(expect.Must(env.Resolve(newer.Over(older), file)).Env) {
		got[v.Name] = v.Value
	}
	expect.Equal(t, got, map[string]string{"A": "a=b", "B": "back", "D": "", "OF_HOST": "x"})
}

func TestMistakesInVariablesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"env = ['A=b']":          "env must be a table",
		"[env]\nV = 3.10":        "env.V must be text in quotes",
		"[env]\n'A=B' = 'c'":     `env has the key "A=B"`,
		"[env]\nA = \"\\u0000\"": "cannot hold a NUL",
		"[env]\nA = '" + strings.Repeat("x", 128<<10) + "'": "take more than",
	} {
		dir := projectWith(t, text)
		file, _, err := config.ProcessEnv().Trust(dir)
		if err == nil {
			err = file.Settings.Check()
		}
		expect.Error(t, err, want)
	}
}

func TestASharedFolderThatBecomesALinkNeedsTrustAgain(t *testing.T) {
	for _, text := range []string{"volumes = ['./data:/data:ro']", "ro_disks = ['data/sub:/data']"} {
		dir, private := projectWith(t, text), expect.Files{"sub/key": "x"}.Write(t, t.TempDir())
		_, _, err := config.ProcessEnv().Trust(dir)
		expect.OK(t, err)
		expect.OK(t, os.Symlink(private, filepath.Join(dir, "data")))
		_, err = config.ProcessEnv().Load(dir)
		expect.Is(t, err, config.ErrUntrusted)
	}
}
