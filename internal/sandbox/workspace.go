package sandbox

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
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
	return &workspace.Workspace{
		Project: project, State: d.live().workspace(), Lock: d.workspaceLock(), Backups: filepath.Join(m.Home, "backups"),
		Guest: d.dial, Name: r.Name, Volatile: r.Throwaway,
	}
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

// Sync sends a running sandbox what has changed in its project, which need not be
// the one that the command was run in. It returns nil if there is no project.
func (m *Manager) Sync(ctx context.Context, name string, opts UpOptions) (*workspace.Workspace, error) {
	r, err := m.dir(name).read()
	if err != nil || r.Project == "" {
		return nil, err
	}
	if !m.projectIsThere(r) {
		m.Report.Warnf("the project of %s is no longer at %s, so nothing is sent", name, r.Project)
		return nil, nil
	}
	file, err := opts.Load(r.Project)
	if err != nil {
		return nil, err
	}
	w := m.workspace(r, file)
	finish := m.Report.Spin("Sending the project")
	synced, err := w.Sync(ctx)
	finish()
	m.Watch.Lap("send the project")
	if err != nil && hint.Of(err) == "" {
		err = hint.With(fmt.Errorf("send the project to %s: %w", name, err), "put that right and repeat the command; `sandbox shell` opens all the same")
	}
	for _, warning := range synced.Warnings {
		m.Report.Warnf("%s", warning)
	}
	held := slices.DeleteFunc(synced.Held, func(path string) bool {
		_, known := slices.BinarySearch(synced.Before.Held, path)
		return known
	})
	if len(held) > 0 && err == nil {
		m.Report.Warnf("%s keeps its own %s, which you have changed too; `sandbox apply` merges them", name, Some(held))
	}
	return w, err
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
