package sandbox

import (
	"os"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/hint"
)

func plant(t *testing.T, m *Manager, name, project string) dir {
	d := m.dir(name)
	expect.OK(t, os.MkdirAll(string(d), 0o700))
	expect.OK(t, durable.WriteJSON(d.record(), record{Version: recordVersion, Name: name, Project: project}))
	return d
}

func TestCheckName(t *testing.T) {
	for _, name := range []string{"a", "9", "My_app-1.2", strings.Repeat("x", 63)} {
		expect.OK(t, CheckName(name))
	}
	for _, name := range []string{"", "..", ".lock-a", "-f", "a/b", "a b", "a:b", "é", "a\n", strings.Repeat("x", 64)} {
		expect.Error(t, CheckName(name), "cannot name a sandbox")
	}
}

func TestTarget(t *testing.T) {
	m := &Manager{Home: t.TempDir()}
	for _, want := range []Target{{"given", true, "/p"}, {"default", false, ""}} {
		expect.Equal(t, expect.Must(m.Target(map[bool]string{true: want.Name}[want.Named], want.Project)), want)
	}
	for folder, want := range map[string]string{
		"My App (2)": "My-App-2", ".dotfiles": "dotfiles", "日本": "project", strings.Repeat("x", 99): strings.Repeat("x", 40),
	} {
		expect.Equal(t, expect.Must(m.Target("", "/"+folder)).Name, want)
	}
	expect.Contains(t, expect.Must(m.Target("", "/default")).Name, "default-")
	_, err := m.Target("../x", "")
	expect.Error(t, err, "cannot name")
}

func TestProjectsInFoldersOfOneNameKeepTheirOwnSandboxes(t *testing.T) {
	m := &Manager{Home: t.TempDir()}
	nameOf := func(project string) string { return expect.Must(m.Target("", project)).Name }
	first := plant(t, m, nameOf("/a/api"), "/a/api")
	second := nameOf("/b/api")
	expect.Contains(t, second, "api-")
	plant(t, m, second, "/b/api")
	expect.Equal(t, nameOf("/a/api"), "api")
	expect.Must(first.discard())
	expect.Equal(t, nameOf("/b/api"), second)
}

func TestAMissingNameGetsAGuess(t *testing.T) {
	m := &Manager{Home: t.TempDir()}
	plant(t, m, "frontend", "")
	plant(t, m, "db", "")
	for name, want := range map[string]string{
		"fronted": `mean "frontend"`, "FRONTEND": `mean "frontend"`, "front": `mean "frontend"`, "x": "sandbox up x", "backend": "sandbox up backend",
	} {
		err := m.notFound(name)
		expect.Is(t, err, ErrNotFound)
		expect.Contains(t, hint.Of(err), want)
	}
}
