package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/undo"
	"github.com/sandbox/sandbox/internal/workspace"
)

func undoRecord(r state.Record, kind undo.Kind, summary string) undo.Record {
	return undo.Record{Kind: kind, Sandbox: r.Name, MachineID: r.MachineID, Project: r.Project, ProjectKey: r.ProjectID(), Summary: summary}
}

// byUndo marks the entry for what an undo is about to displace.
func byUndo(about undo.Record) undo.Record {
	about.ByUndo = true
	return about
}

// Undoable lists what can be undone in this home, latest first.
func (m *Manager) Undoable() []undo.Entry {
	m.sweep() // which finishes a restore that was killed
	entries := m.Home.Undo().List()
	// A disk that may hold the system of a reset is in a sandbox, or in the entry of a later rm or restore.
	disks := m.Home.All()
	for _, e := range entries {
		disks = append(disks, state.Removed(e), state.Replaced(e))
	}
	return slices.DeleteFunc(entries, func(e undo.Entry) bool {
		// A command that was killed before it had replaced anything leaves an empty entry.
		switch e.Kind {
		case undo.Remove:
			return !state.Removed(e).Exists()
		case undo.Restore:
			return !state.Replaced(e).Live().Exists()
		case undo.Reset:
			return !slices.ContainsFunc(disks, func(d state.Dir) bool {
				_, isKept := d.KeptSystem(e)
				return isKept
			})
		default:
			return e.Undone
		}
	})
}

// Undoable lists what can be undone of the sandbox. If the caller has named none,
// it lists that of every sandbox of the project, or of no project.
func (s *Sandbox) Undoable() []undo.Entry {
	var key string
	if s.project != "" {
		key = cmp.Or(s.m.Home.Projects().Find(s.project), "unknown")
	}
	current, _ := s.dir.Read()
	return slices.DeleteFunc(s.m.Undoable(), func(e undo.Entry) bool {
		if s.isNamed {
			return e.Sandbox != s.Name() && (e.MachineID == "" || e.MachineID != current.MachineID)
		}
		// Of a sandbox with a damaged record, only the name is known.
		return e.ProjectKey != key && (e.MachineID != "" || e.ProjectKey != "" || e.Sandbox != s.Name())
	})
}

// LatestUndoable returns what a plain `sandbox undo` reverses. It passes over
// what undo itself has displaced, so that each call goes one step further back.
func (s *Sandbox) LatestUndoable() (undo.Entry, error) {
	entries := s.Undoable()
	if at := slices.IndexFunc(entries, func(e undo.Entry) bool { return !e.ByUndo }); at >= 0 {
		return entries[at], nil
	}
	scope := "outside a project"
	if s.isNamed {
		scope = "for " + s.Name()
	} else if s.project != "" {
		scope = "in this project"
	}
	return undo.Entry{}, hint.With(errcode.NotFound.New("there is nothing to undo "+scope), "`sandbox undo --list --all` shows all that is kept")
}

// UndoableByID returns the entry that `undo --list` shows as id.
func (m *Manager) UndoableByID(id string) (undo.Entry, error) {
	entries := m.Undoable()
	if at := slices.IndexFunc(entries, func(e undo.Entry) bool { return e.ID() == id }); at >= 0 {
		return entries[at], nil
	}
	return undo.Entry{}, hint.With(errcode.NotFound.Wrap(fmt.Errorf("nothing that can be undone has the ID %q", id)), "see `sandbox undo --list --all`")
}

// Undone says what Undo has done. Scripts depend on its JSON.
type Undone struct {
	// Sandbox is the name that the sandbox has now. It is "" if nothing was undone.
	Sandbox string `json:"sandbox"`
	// Displaced, if set, is the ID of the entry that holds what the undo has replaced.
	Displaced string `json:"displaced,omitempty"`
	// Files is set for an apply or an --out.
	Files *workspace.Undone `json:"files,omitempty"`
}

// Undo reverses the operation of e, and destroys nothing that came after it. If the
// user has since edited a file, it undoes the rest and fails with errcode.Conflict.
func (m *Manager) Undo(ctx context.Context, e undo.Entry, opts StopOptions) (done Undone, err error) {
	held, err := e.Hold(ctx)
	if err != nil {
		return done, fmt.Errorf("the %s of %s: %w", e.Kind, e.Sandbox, err)
	}
	defer held.Close()
	// Each case marks the entry as undone, or deletes it, once that is so.
	switch e.Kind {
	case undo.Apply, undo.Out:
		return m.undoApply(ctx, held)
	case undo.Remove:
		return m.undoRemove(ctx, held)
	case undo.Reset, undo.Restore:
	default:
		return done, hint.With(errcode.NewerFormat.Wrap(fmt.Errorf("this release cannot undo %q", e.Kind)), "upgrade sandbox")
	}
	s, r, lock, err := m.lockMachine(ctx, e)
	if err != nil {
		return done, err
	}
	if e.Kind == undo.Reset {
		done, err = s.undoReset(ctx, r, held, lock)
	} else {
		done, err = s.undoRestore(ctx, r, held, opts, lock)
	}
	if lock.Release(); err != nil {
		return done, err
	}
	return done, s.awaitBoot(ctx, UpOptions{asIs: true})
}

// lockMachine locks the sandbox that e is about, whatever its name is now.
func (m *Manager) lockMachine(ctx context.Context, e undo.Entry) (*Sandbox, state.Record, state.Lock, error) {
	for _, s := range m.All() {
		if r, err := s.dir.Read(); err != nil || r.MachineID != e.MachineID {
			continue
		}
		lock, err := s.lockExisting(ctx)
		if err != nil {
			return nil, state.Record{}, lock, err
		}
		if r, err := s.dir.Read(); err == nil && r.MachineID == e.MachineID {
			return s, r, lock, nil
		}
		lock.Release()
	}
	err := errcode.NotFound.Wrap(fmt.Errorf("the sandbox %s of that %s is gone, or cannot be read", e.Sandbox, e.Kind))
	return nil, state.Record{}, state.Lock{}, hint.With(err, "if `sandbox undo --list` has its rm, undo that first")
}

// undoApply reverses an apply or an --out. If its sandbox is still there, that is
// started, since the changes must be pending in it before they leave the project.
func (m *Manager) undoApply(ctx context.Context, e *undo.Held) (Undone, error) {
	dir := e.Project
	if e.ProjectKey != "" {
		dir = cmp.Or(m.Home.Projects().Where(e.ProjectKey), dir)
	}
	if _, err := os.Stat(dir); err != nil || e.ProjectKey != "" && !m.Home.ProjectIsThere(state.Record{Project: dir, ProjectKey: e.ProjectKey}) {
		return Undone{}, hint.With(fmt.Errorf("the project of that %s is no longer at %s", e.Kind, dir), "repeat the command in the project, where it is now")
	}
	done := Undone{Sandbox: e.Sandbox}
	w := &workspace.Workspace{Project: workspace.Project{Dir: dir, Getenv: m.Env.Get}, State: filepath.Join(e.Dir, "state"), Lock: filepath.Join(e.Dir, "state.lock")}
	for _, s := range m.All() {
		if r, err := s.dir.Read(); err == nil && r.MachineID == e.MachineID && !r.Throwaway {
			var finish func()
			if w, finish, err = s.openForUndo(ctx, r); err != nil {
				return Undone{}, err
			}
			defer finish()
			done.Sandbox = s.Name()
		}
	}
	files, err := w.Undo(ctx, e.Dir)
	if done.Files = &files; err != nil {
		return Undone{}, err
	}
	if err := e.MarkUndone(); err != nil || len(files.Edited) == 0 {
		return done, err
	}
	err = errcode.Conflict.Wrap(fmt.Errorf("you have changed %s since, so that stays as it is", Some(files.Edited)))
	return done, hint.With(err, "any file that the %s replaced is in %s", e.Kind, files.Replaced)
}

// openForUndo does without the project's settings if they cannot be used, since the apply may be what has changed them.
func (s *Sandbox) openForUndo(ctx context.Context, r state.Record) (_ *workspace.Workspace, finish func(), _ error) {
	if _, unusable := s.m.settingsFile(r.Project); unusable == nil {
		w, err := s.openWorkspace(ctx)
		return w, func() {}, err
	}
	lock, err := s.lockExisting(ctx)
	if err != nil {
		return nil, nil, err
	}
	w, putBack, err := s.openWithoutSettings(ctx, r, lock)
	if err != nil {
		lock.Release()
		return nil, nil, err
	}
	return w, func() {
		defer lock.Release()
		if err := putBack(); err != nil {
			s.warnf("%v", err)
		}
	}, nil
}
