package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/undo"
	"github.com/sandbox/sandbox/internal/workspace"
)

// undoApply reverses an apply or an --out. If its sandbox is still there, that is
// started, since the changes must be pending in it before they leave the project.
func (m *Manager) undoApply(ctx context.Context, e *undo.Held, opts UpOptions) (Undone, error) {
	dir := e.Project
	if e.ProjectKey != "" {
		dir = cmp.Or(m.projects().Where(e.ProjectKey), dir)
	}
	if !exists(dir) || e.ProjectKey != "" && !m.projectIsThere(record{Project: dir, ProjectKey: e.ProjectKey}) {
		return Undone{}, hint.With(fmt.Errorf("the project of that %s is no longer at %s", e.Kind, dir), "repeat the command in the project, where it is now")
	}
	done := Undone{Sandbox: e.Sandbox}
	w := &workspace.Workspace{Project: workspace.Project{Dir: dir}, State: filepath.Join(e.Dir, "state"), Lock: filepath.Join(e.Dir, "state.lock")}
	for _, name := range m.Names() {
		if r, err := m.dir(name).read(); err == nil && r.MachineID == e.MachineID && !r.Throwaway {
			if w, err = m.Workspace(ctx, name, opts); err != nil {
				return done, err
			}
			done.Sandbox = name
		}
	}
	files, err := w.Undo(ctx, e.Dir)
	if done.Files = &files; err != nil {
		return done, err
	}
	return done, e.MarkUndone()
}
