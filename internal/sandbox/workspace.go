package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/undo"
	"github.com/sandbox/sandbox/internal/workspace"
)

// workspace holds the baseline, which describes the disk and so goes where that goes.
func (c checkpoint) workspace() string { return filepath.Join(string(c), "workspace") }

func (d dir) workspaceLock() string { return filepath.Join(string(d), "workspace.lock") }

// Name returns the name that the throwaway was given.
func (t *Throwaway) Name() string { return t.supervisor.record.Name }

func (m *Manager) workspace(r record, file config.File) *workspace.Workspace {
	d := m.dir(r.Name)
	project := workspace.Project{
		Dir: r.Project, Hide: file.Workspace.Hide, Include: file.Workspace.Include,
		Private: []string{m.Home, m.Store.Dir},
	}
	if r.hasMemory() {
		project.Private = append(project.Private, r.Memory.Dir)
	}
	if key := r.projectKey(); key != "" {
		project.KeptOut = filepath.Join(m.Home, "projects", key+".kept-out")
	}
	return &workspace.Workspace{
		Project: project, State: d.live().workspace(), Lock: d.workspaceLock(), Guest: d.dial, Name: r.Name, Volatile: r.Throwaway,
		BeginUndo: func(kind undo.Kind, summary string) (*undo.Held, error) { return m.beginUndo(kind, r, summary) },
	}
}

// Output copies paths of a throwaway's workspace over the host's. They are named from
// the top of its project or, if it has none, from dir.
func (t *Throwaway) Output(ctx context.Context, dir string, paths []string, opts UpOptions) (workspace.Applied, error) {
	r := t.supervisor.record
	file, err := opts.Load(r.Project)
	if err != nil {
		return workspace.Applied{}, err
	}
	isProject := r.Project != ""
	r.Project = cmp.Or(r.Project, dir)
	w := t.manager.workspace(r, file)
	if !isProject {
		about := r.undoRecord(undo.Out, "")
		about.ProjectKey, w.KeptOut = "", ""
		w.BeginUndo = func(_ undo.Kind, summary string) (*undo.Held, error) {
			about.Summary = summary
			return t.manager.undoStore().Begin(about)
		}
	}
	w.Started, w.OutputRoom = t.started, int64(r.Settings.Disk)
	return w.Output(ctx, paths)
}

// checkProject refuses a project that cannot be copied, before anything is pulled or booted.
func (m *Manager) checkProject(ctx context.Context, r record, opts UpOptions) error {
	if r.Project == "" {
		return nil
	}
	file, err := opts.Load(r.Project)
	if err != nil {
		return err
	}
	defer m.Watch.Lap("measure the project")
	return m.workspace(r, file).Check(ctx)
}

// Some names the first few of a list.
func Some(names []string) string {
	const few = 3
	if len(names) > few+1 {
		return fmt.Sprintf("%.300s and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return fmt.Sprintf("%.400s", strings.Join(names, ", "))
}

// Workspace returns the copy of the project in an existing sandbox, which it
// brings up if need be.
func (m *Manager) Workspace(ctx context.Context, name string, opts UpOptions) (*workspace.Workspace, error) {
	if !m.exists(name) {
		return nil, m.notFound(name)
	}
	r, err := m.dir(name).read()
	switch {
	case err != nil:
		return nil, err
	case r.Project == "":
		return nil, hint.With(fmt.Errorf("%s was not made in a project", name), "copy files with `sandbox cp`")
	case !m.projectIsThere(r):
		return nil, hint.With(fmt.Errorf("the project of %s is no longer at %s", name, r.Project), "move it back, or copy files with `sandbox cp`")
	}
	file, err := opts.Load(r.Project)
	if err != nil {
		return nil, err
	}
	if !m.dir(name).isRunning() {
		opts.asIs = true
		_, err = m.Up(ctx, &Target{Name: name, Named: true}, opts)
	}
	return m.workspace(r, file), err
}

// WorkspaceStatus is how the last sync went.
type WorkspaceStatus = workspace.Report

func (d dir) workspaceStatus() *WorkspaceStatus {
	report, err := (&workspace.Workspace{State: d.live().workspace()}).LastReport()
	if err != nil {
		return nil
	}
	return &report
}
