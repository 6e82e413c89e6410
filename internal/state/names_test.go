package state

import (
	"os"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
)

func plant(t *testing.T, h Home, name, project string) Dir {
	d := h.dir(name)
	expect.OK(t, os.MkdirAll(string(d), 0o700))
	expect.OK(t, durable.WriteJSON(d.record(), Record{Version: recordVersion, Name: name, Project: project}))
	return d
}

func TestCheckName(t *testing.T) {
	for _, name := range []string{"a", "9", "My_app-1.2", strings.Repeat("x", 63)} {
		expect.OK(t, CheckName(name))
	}
	for _, name := range []string{"", "..", ".lock-a", "-f", "a/b", "a b", "a:b", "é", "a\n", strings.Repeat("x", 64)} {
		_, err := Home("/home").Dir(name)
		expect.Error(t, err, "cannot name a sandbox")
		_, err = Dir("/home/sandboxes/a").Snapshot(name)
		expect.Error(t, err, "cannot name a snapshot")
	}
}

func TestAProjectNamesItsSandbox(t *testing.T) {
	h := Home(t.TempDir())
	expect.Equal(t, h.DefaultOf("").Name(), "default")
	for folder, want := range map[string]string{
		"My App (2)": "My-App-2", ".dotfiles": "dotfiles", "日本": "project", strings.Repeat("x", 99): strings.Repeat("x", 40),
	} {
		expect.Equal(t, h.DefaultOf("/"+folder).Name(), want)
	}
	expect.Contains(t, h.DefaultOf("/default").Name(), "default-")
}

func TestProjectsInFoldersOfOneNameKeepTheirOwnSandboxes(t *testing.T) {
	h := Home(t.TempDir())
	nameOf := func(project string) string { return h.DefaultOf(project).Name() }
	first := plant(t, h, nameOf("/a/api"), "/a/api")
	second := nameOf("/b/api")
	expect.Contains(t, second, "api-")
	plant(t, h, second, "/b/api")
	expect.Equal(t, nameOf("/a/api"), "api")
	expect.Must(first.Delete())
	expect.Equal(t, nameOf("/b/api"), second)
}

func TestAMissingNameGetsAGuess(t *testing.T) {
	h := Home(t.TempDir())
	plant(t, h, "frontend", "")
	plant(t, h, "db", "")
	for name, want := range map[string]string{
		"fronted": `mean "frontend"`, "FRONTEND": `mean "frontend"`, "front": `mean "frontend"`, "x": "sandbox up x", "backend": "sandbox up backend",
	} {
		err := h.dir(name).CheckExists()
		expect.Is(t, err, ErrNotFound)
		expect.Contains(t, hint.Of(err), want)
	}
}

func TestARecordThatKnowsOnlyAPathFollowsItsProject(t *testing.T) {
	h, parent := Home(t.TempDir()), t.TempDir()
	nameOf := func(project string) string { return h.DefaultOf(project).Name() }
	from, to := parent+"/api", parent+"/renamed"
	expect.OK(t, os.Mkdir(from, 0o700))
	d := plant(t, h, "api", from)
	r := expect.Must(d.Read())
	r.IsDefault, r.Memory.Dir, r.ReadOnly = true, from+"/memory", []spec.ReadOnlyDisk{{Source: from + "-data"}}
	expect.OK(t, durable.WriteJSON(d.record(), r))
	expect.Equal(t, nameOf(from), "api")

	expect.OK(t, os.Rename(from, to))
	expect.OK(t, os.Mkdir(from, 0o700))
	expect.Contains(t, nameOf(from), "api-")
	expect.Equal(t, h.ProjectIsThere(r), false)
	expect.Error(t, h.CheckHostPaths(r), "another project is at")

	expect.Equal(t, nameOf(to), "api")
	r = expect.Must(d.Read())
	expect.Equal(t, []string{r.Project, r.Memory.Dir, r.ReadOnly[0].Source}, []string{to, to + "/memory", from + "-data"})
	expect.Equal(t, h.ProjectIsThere(r), true)
}

func TestWithoutTheRegistryASandboxGoesByItsPath(t *testing.T) {
	h, project := Home(t.TempDir()), t.TempDir()
	d := plant(t, h, "box", project)
	expect.OK(t, durable.WriteJSON(d.record(), Record{Name: "box", Project: project, ProjectKey: "lost", IsDefault: true}))
	expect.Equal(t, h.DefaultOf(project).Name(), "box")
	expect.Equal(t, h.ProjectIsThere(expect.Must(d.Read())), true)
}
