package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/undo"
	"github.com/sandbox/sandbox/internal/workspace"
)

// RemoveOptions says how to remove a sandbox.
type RemoveOptions struct {
	Leave
	// Force deletes it at once: it looks for no work, and keeps nothing for Undo.
	Force bool
	// Confirm is called, without Force, if the sandbox has work that was not
	// applied, or with the reason why that cannot be told. Its error stops the removal.
	Confirm func(work workspace.Work, unknown error) error
}

// Removed says what became of a sandbox.
type Removed struct {
	// Bytes is the space that was freed or, if IsKept, that Undo holds on to.
	Bytes  int64
	IsKept bool
}

// Remove stops a sandbox and takes it away. It holds one lock from the search
// for work to the end, so that the sandbox which goes is the one that was checked.
func (m *Manager) Remove(ctx context.Context, name string, opts RemoveOptions) (removed Removed, err error) {
	m.sweep()
	lock, err := m.lockExisting(ctx, name)
	if err != nil {
		return removed, err
	}
	defer lock.release()
	d := m.dir(name)
	if !opts.Force {
		if work, unknown := m.unapplied(ctx, name, lock); ctx.Err() != nil {
			return removed, context.Cause(ctx)
		} else if unknown != nil || !work.IsEmpty() {
			if err := opts.Confirm(work, unknown); err != nil {
				return removed, err
			}
		}
	}
	r, _ := d.read() // one that cannot be read must still go
	// A throwaway stays only as its `sandbox run` has asked.
	isDeleted := opts.Force || r.Throwaway && !d.isToBeKept()
	if isDeleted {
		d.keepNothing()
	}
	m.spendReserve()
	if err := m.stopAndSave(ctx, name, stopRequest{Discard: isDeleted, FlushOnly: true, NoSave: opts.NoSave}, lock); err != nil {
		return removed, err
	}
	if isDeleted {
		removed, err = m.delete(d, r)
	} else {
		removed, err = m.moveToUndo(ctx, name, r)
	}
	if err != nil {
		return removed, err
	}
	return removed, m.pushMemory(ctx, r.Memory, opts.Leave)
}

func (m *Manager) delete(d dir, r record) (Removed, error) {
	removal, err := d.discard()
	if errors.Is(err, fs.ErrNotExist) {
		return Removed{}, nil // a throwaway removes itself
	}
	if err == nil && r.MachineID != "" {
		m.undoStore().Forget(r.MachineID, undo.Reset, undo.Restore)
	}
	return Removed{Bytes: removal.Freed}, err
}

// removedSandbox is where an entry of rm has the sandbox's directory.
func removedSandbox(e undo.Entry) dir { return dir(filepath.Join(e.Dir, "sandbox")) }

// moveToUndo takes away a sandbox that has stopped, by one rename.
func (m *Manager) moveToUndo(ctx context.Context, name string, r record) (_ Removed, err error) {
	defer func() {
		if err != nil && ctx.Err() == nil {
			err = hint.With(fmt.Errorf("keep %s for undo: %w", name, err), "`sandbox rm -f %s` deletes it for good", name)
		}
	}()
	d := m.dir(name)
	// An apply may still be recording what it took.
	applying, err := flock.Wait(ctx, d.workspaceLock(), flock.Exclusive, nil)
	if err != nil {
		return Removed{}, err
	}
	defer applying.Close()
	if r.Name == "" {
		o, _ := d.owner()
		r = record{Name: name, Project: o.Project, ProjectKey: o.ProjectKey}
	}
	entry, err := m.beginUndo(undo.Remove, r, "the sandbox, with its disk and snapshots")
	if err != nil {
		return Removed{}, err
	}
	defer entry.Close()
	if err := durable.Rename(string(d), string(removedSandbox(entry.Entry))); err != nil {
		return Removed{}, err
	}
	return Removed{Bytes: entry.Size(), IsKept: true}, nil
}

// undoRemove brings a sandbox back as it was, but stopped if it ran. If its name
// is in use again, the sandbox that has it stays, and this one gets another.
func (m *Manager) undoRemove(ctx context.Context, e *undo.Held) (Undone, error) {
	name, lock, err := m.lockFreeName(ctx, e.Sandbox)
	if err != nil {
		return Undone{}, err
	}
	defer lock.release()
	kept := removedSandbox(e.Entry)
	switch old, err := durable.ReadJSON[record](kept.record(), recordVersion); {
	case err == nil:
		isSecond := name != e.Sandbox || old.Own && m.exists(m.ownName(old.followProject(m.Home).Project))
		now := old
		if now.Name = name; isSecond || old.Throwaway {
			now = old.copyNamed(name)
		}
		if err := kept.update(old, now); err != nil {
			return Undone{}, err
		}
	case name != e.Sandbox:
		err := fmt.Errorf("there is a sandbox named %s again, and the old one cannot be renamed: %w", e.Sandbox, err)
		return Undone{}, hint.With(err, "run `sandbox rm %s`, then `sandbox undo --id %s`", e.Sandbox, e.ID())
	}
	if err := durable.Rename(string(kept), string(m.dir(name))); err != nil {
		return Undone{}, err
	}
	m.dir(name).keepNothing()
	return Undone{Sandbox: name}, e.Delete()
}

// unapplied returns the work that would go with a sandbox, or why that cannot be
// told. One that does not run is started to find out, without a network, and is
// left as it was unless it is about to go. The caller has the name lock.
func (m *Manager) unapplied(ctx context.Context, name string, lock nameLock) (work workspace.Work, err error) {
	d := m.dir(name)
	r, err := d.read()
	if err != nil || r.Project == "" {
		return work, err
	}
	if !m.projectIsThere(r) {
		return work, fmt.Errorf("its project is no longer at %s", r.Project)
	}
	state, _ := d.probe(ctx)
	if state == Unresponsive {
		return work, errors.New("it does not answer")
	}
	if state != Running {
		if err := d.waitGone(ctx); err != nil {
			return work, err
		}
		if err := m.revive(ctx, r, lock); err != nil {
			return work, err
		}
	}
	// Settings that are not trusted hide nothing, which can only add to the answer.
	file, _ := config.ProcessEnv().Load(r.Project)
	// Without a baseline, each file that the project lacks counts as work.
	if work, err = m.workspace(r, file).Unapplied(ctx); err == nil && work.IsEmpty() && ctx.Err() == nil {
		return work, nil
	}
	switch ctx := context.WithoutCancel(ctx); state {
	case Stopped:
		err = cmp.Or(err, m.stop(ctx, name, stopRequest{}))
	case Suspended:
		err = cmp.Or(err, d.suspend(ctx, Running))
	}
	return work, err
}
