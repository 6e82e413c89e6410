package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/undo"
	"github.com/sandbox/sandbox/internal/workspace"
)

func undoStore(home string) undo.Store { return undo.Store{Dir: filepath.Join(home, "undo")} }

func (m *Manager) undoStore() undo.Store { return undoStore(m.Home) }

func (r record) undoRecord(kind undo.Kind, summary string) undo.Record {
	return undo.Record{Kind: kind, Sandbox: r.Name, MachineID: r.MachineID, Project: r.Project, ProjectKey: r.projectKey(), Summary: summary}
}

// beginUndo adds an entry for an operation on the sandbox r. The caller closes it.
func (m *Manager) beginUndo(kind undo.Kind, r record, summary string) (*undo.Held, error) {
	return m.undoStore().Begin(r.undoRecord(kind, summary))
}

// byUndo marks the entry for what an undo is about to displace.
func byUndo(about undo.Record) undo.Record {
	about.ByUndo = true
	return about
}

// AllUndoable lists what can be undone in this home, latest first.
func (m *Manager) AllUndoable() []undo.Entry {
	m.sweep() // which finishes a restore that was killed
	return slices.DeleteFunc(m.undoStore().List(), func(e undo.Entry) bool {
		// A command that was killed before it had replaced anything leaves an empty entry.
		return e.Undone || e.Kind == undo.Remove && !exists(string(removedSandbox(e))) || e.Kind == undo.Restore && !exists(string(dir(e.Dir).live()))
	})
}

// Undoable lists what can be undone of the sandbox that t names. If the user has
// named none, it lists that of every sandbox of the project, or of no project.
func (m *Manager) Undoable(t Target) []undo.Entry {
	var key string
	if t.Project != "" {
		key = cmp.Or(m.projects().Find(t.Project), "unknown")
	}
	current, _ := m.dir(t.Name).read()
	return slices.DeleteFunc(m.AllUndoable(), func(e undo.Entry) bool {
		if t.Named {
			return e.Sandbox != t.Name && (e.MachineID == "" || e.MachineID != current.MachineID)
		}
		// Of a sandbox with a damaged record, only the name is known.
		return e.ProjectKey != key && (e.MachineID != "" || e.ProjectKey != "" || e.Sandbox != t.Name)
	})
}

// LatestUndoable returns what a plain `sandbox undo` reverses. It passes over
// what undo itself has displaced, so that each call goes one step further back.
func (m *Manager) LatestUndoable(t Target) (undo.Entry, error) {
	entries := m.Undoable(t)
	if at := slices.IndexFunc(entries, func(e undo.Entry) bool { return !e.ByUndo }); at >= 0 {
		return entries[at], nil
	}
	scope := "outside a project"
	if t.Named {
		scope = "for " + t.Name
	} else if t.Project != "" {
		scope = "in this project"
	}
	return undo.Entry{}, hint.With(errors.New("there is nothing to undo "+scope), "`sandbox undo --list --all` shows all that is kept")
}

// UndoableByID returns the entry that `undo --list` shows as id.
func (m *Manager) UndoableByID(id string) (undo.Entry, error) {
	entries := m.AllUndoable()
	if at := slices.IndexFunc(entries, func(e undo.Entry) bool { return e.ID() == id }); at >= 0 {
		return entries[at], nil
	}
	return undo.Entry{}, hint.With(fmt.Errorf("nothing that can be undone has the ID %q", id), "see `sandbox undo --list --all`")
}

// Undone says what Undo has done. Scripts depend on its JSON.
type Undone struct {
	// Sandbox is the name that the sandbox has now.
	Sandbox string `json:"sandbox"`
	// Displaced, if set, is the ID of the entry that holds what the undo has replaced.
	Displaced string `json:"displaced,omitempty"`
	// Files is set for an apply or an --out.
	Files *workspace.Undone `json:"files,omitempty"`
}

// Undo reverses the operation of e, and destroys nothing that came after it.
func (m *Manager) Undo(ctx context.Context, e undo.Entry, opts UpOptions) (done Undone, err error) {
	held, err := e.Hold(ctx)
	if err != nil {
		return done, fmt.Errorf("the %s of %s: %w", e.Kind, e.Sandbox, err)
	}
	defer held.Close()
	opts.asIs = true
	// Each case marks the entry as undone, or deletes it, once that is so.
	switch e.Kind {
	case undo.Apply, undo.Out:
		return m.undoApply(ctx, held, opts)
	case undo.Remove:
		return m.undoRemove(ctx, held)
	case undo.Reset:
		return m.undoReset(ctx, held, opts)
	case undo.Restore:
		return m.undoRestore(ctx, held, opts)
	default:
		return done, hint.With(fmt.Errorf("this release cannot undo %q", e.Kind), "upgrade sandbox")
	}
}

// lockMachine locks the sandbox that e is about, whatever its name is now.
func (m *Manager) lockMachine(ctx context.Context, e undo.Entry) (record, nameLock, error) {
	for _, name := range append([]string{e.Sandbox}, m.Names()...) {
		if r, err := m.dir(name).read(); err != nil || r.MachineID != e.MachineID {
			continue
		}
		lock, err := m.lockExisting(ctx, name)
		if err != nil {
			return record{}, lock, err
		}
		if r, err := m.dir(name).read(); err == nil && r.MachineID == e.MachineID {
			return r, lock, nil
		}
		lock.release()
	}
	err := fmt.Errorf("the sandbox %s of that %s is gone, or cannot be read", e.Sandbox, e.Kind)
	return record{}, nameLock{}, hint.With(err, "if `sandbox undo --list` has its rm, undo that first")
}

// lockFreeName locks name or, if a sandbox has that, the first of name-2, name-3... that none has.
func (m *Manager) lockFreeName(ctx context.Context, name string) (string, nameLock, error) {
	for n, free := 2, name; ; n++ {
		if !m.exists(free) {
			lock, err := m.lock(ctx, free)
			if err != nil || !m.exists(free) {
				return free, lock, err
			}
			lock.release()
		}
		suffix := fmt.Sprint("-", n)
		free = name[:min(len(name), maxNameLength-len(suffix))] + suffix
	}
}
