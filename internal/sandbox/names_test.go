package sandbox

import (
	"os"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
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

func TestARecordThatKnowsOnlyAPathFollowsItsProject(t *testing.T) {
	m, parent := &Manager{Home: t.TempDir()}, t.TempDir()
	nameOf := func(project string) string { return expect.Must(m.Target("", project)).Name }
	from, to := parent+"/api", parent+"/renamed"
	expect.OK(t, os.Mkdir(from, 0o700))
	d := plant(t, m, "api", from)
	r := expect.Must(d.read())
	r.Own, r.Memory.Dir, r.ReadOnly = true, from+"/memory", []spec.ReadOnlyDisk{{Source: from + "-data"}}
	expect.OK(t, durable.WriteJSON(d.record(), r))
	expect.Equal(t, nameOf(from), "api")

	expect.OK(t, os.Rename(from, to))
	expect.OK(t, os.Mkdir(from, 0o700))
	expect.Contains(t, nameOf(from), "api-")
	expect.Equal(t, m.projectIsThere(r), false)
	expect.Error(t, m.checkReplaced(r), "another project is at")

	expect.Equal(t, nameOf(to), "api")
	r = expect.Must(d.read())
	expect.Equal(t, []string{r.Project, r.Memory.Dir, r.ReadOnly[0].Source}, []string{to, to + "/memory", from + "-data"})
	expect.Equal(t, m.projectIsThere(r), true)
}

func TestWithoutTheRegistryASandboxGoesByItsPath(t *testing.T) {
	m, project := &Manager{Home: t.TempDir()}, t.TempDir()
	d := plant(t, m, "box", project)
	expect.OK(t, durable.WriteJSON(d.record(), record{Name: "box", Project: project, ProjectKey: "lost", Own: true}))
	expect.Equal(t, expect.Must(m.Target("", project)).Name, "box")
	expect.Equal(t, m.projectIsThere(expect.Must(d.read())), true)
}
