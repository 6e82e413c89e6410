package config_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/expect"
)

func TestInitWritesATrustedFileWhoseExamplesWork(t *testing.T) {
	dir := projectWith(t, "[workspace]\nhide = ['a']")
	if _, _, err := config.ProcessEnv().Trust(dir); err != nil {
		t.Fatal(err)
	}
	path, created, err := config.ProcessEnv().Init(dir)
	if f, _ := config.ProcessEnv().Load(dir); err != nil || created || len(f.Workspace.Hide) != 1 {
		t.Fatalf("it did not leave the file alone: %v", err)
	}
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	if _, created, err = config.ProcessEnv().Init(dir); err != nil || !created {
		t.Fatalf("it wrote nothing: %v", err)
	}
	if _, err := config.ProcessEnv().Load(dir); err != nil {
		t.Fatal(err)
	}

	text, _ := os.ReadFile(path)
	writeSettings(t, dir, regexp.MustCompile(`(?m)^# (\w+ +=)`).ReplaceAllString(string(text), "$1"))
	if f, _, err := config.ProcessEnv().Trust(dir); err != nil || f.Settings.CPUs == 0 || len(f.Workspace.Include) == 0 {
		t.Errorf("the examples give %+v, %v", f, err)
	}
}

func TestInitNamesThePackagesThatAProjectCallsFor(t *testing.T) {
	t.Setenv("SANDBOX_HOME", t.TempDir())
	dir := expect.Files{"go.mod": "", "pyproject.toml": ""}.Write(t, t.TempDir())
	_, _, err := config.ProcessEnv().Init(dir)
	expect.OK(t, err)
	expect.Equal(t, expect.Must(config.ProcessEnv().Load(dir)).Packages, []string{"golang-go", "python3-pip", "python3-venv"})
}
