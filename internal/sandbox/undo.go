package sandbox

import (
	"path/filepath"

	"github.com/sandbox/sandbox/internal/undo"
)

func (m *Manager) undoStore() undo.Store { return undo.Store{Dir: filepath.Join(m.Home, "undo")} }

// beginUndo adds an entry for an operation on the sandbox r. The caller closes it.
func (m *Manager) beginUndo(kind undo.Kind, r record, summary string) (*undo.Held, error) {
	return m.undoStore().Begin(undo.Record{
		Kind: kind, Sandbox: r.Name, MachineID: r.MachineID, Project: r.Project, ProjectKey: r.projectKey(), Summary: summary,
	})
}
