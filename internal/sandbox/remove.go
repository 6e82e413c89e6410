package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/undo"
	"github.com/sandbox/sandbox/internal/workspace"
)

// RemoveOptions says how to remove a sandbox.
type RemoveOptions struct {
	StopOptions
	// Force deletes it at once: it looks for no work, and keeps nothing for Undo.
	Force bool
	// Confirm, if set, is asked whether to remove a sandbox that may have unapplied
	// work. Without it, such a sandbox stays, and Remove returns the reason.
	Confirm func(reason error) bool
}

// Removed says what became of a sandbox. Scripts depend on its JSON.
type Removed struct {
	// Bytes is the space that was freed or, if IsKept, that Undo holds on to.
	Bytes  int64 `json:"bytes"`
	IsKept bool  `json:"kept_for_undo"`
}

// Remove stops the sandbox and takes it away. It holds one lock from the search
// for work to the end, so that the sandbox which goes is the one that was checked.
func (s *Sandbox) Remove(ctx context.Context, opts RemoveOptions) (removed Removed, err error) {
	if !s.isNamed && s.project == "" {
		return removed, hint.With(usagef("outside a project, rm needs a name"), "for the default sandbox, run `sandbox rm %s`", s.Name())
	}
	s.m.sweep()
	lock, err := s.lockExisting(ctx)
	if err != nil {
		return removed, err
	}
	defer lock.Release()
	if !opts.Force {
		if err := s.guardWork(ctx, opts.Confirm, lock); err != nil {
			return removed, err
		}
	}
	r, _ := s.dir.Read() // one that cannot be read must still go
	// A throwaway stays only as its `sandbox run` has asked.
	isDeleted := opts.Force || r.Throwaway && !s.dir.IsToBeKept()
	if isDeleted {
		s.dir.ClearMarks()
	}
	s.m.Home.SpendReserve()
	if err := s.stopAndSave(ctx, control.StopRequest{Discard: isDeleted, FlushOnly: true, NoSave: opts.NoSave}, lock); err != nil {
		return removed, err
	}
	if isDeleted {
		removed, err = s.delete(r)
	} else if removed, err = s.moveToUndo(ctx, r); err != nil && ctx.Err() == nil {
		err = hint.With(fmt.Errorf("keep %s for undo: %w", s.Name(), err), "`sandbox rm -f %s` deletes it for good", s.Name())
	}
	if err != nil {
		return removed, err
	}
	return removed, s.m.pushMemory(ctx, r.Memory, opts.StopOptions)
}

// guardWork fails unless the sandbox is known to have no agent at work and no unapplied work, or confirm gives that up.
func (s *Sandbox) guardWork(ctx context.Context, confirm func(error) bool, lock state.Lock) (reason error) {
	if agent := s.agentStatus(ctx, s.probe(ctx)); agent != nil && agent.Job != 0 && !agent.IsOver() {
		reason = fmt.Errorf("the agent of %s has not finished", s.Name())
		return s.askToGiveUp(hint.With(reason, "end it with `sandbox kill -n %s %d`, or drop it and its work with `sandbox rm -f %[1]s`", s.Name(), agent.Job), confirm)
	}
	switch work, unknown := s.unapplied(ctx, lock); {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errcode.Of(unknown) == errcode.OtherRelease:
		return unknown
	case unknown != nil:
		reason = hint.With(fmt.Errorf("%s may have work that was not applied: %w", s.Name(), unknown), "`sandbox rm -f %s` removes it all the same", s.Name())
	case work.IsEmpty():
		return nil
	case len(work.Changes)+len(work.Tips) == 0:
		reason = fmt.Errorf("%s has work that apply does not take: %s", s.Name(), DescribeWork(work))
		reason = hint.With(reason, "%s, or drop it with `sandbox rm -f %s`", rescueHint(s.Name()), s.Name())
	default:
		reason = fmt.Errorf("%s has work that was not applied: %s", s.Name(), DescribeWork(work))
		reason = hint.With(reason, "see it with `sandbox diff -n %[1]s`, take it with `sandbox apply -n %[1]s` or `sandbox fetch %[1]s`, or drop it with `sandbox rm -f %[1]s`", s.Name())
	}
	return s.askToGiveUp(reason, confirm)
}

func (s *Sandbox) askToGiveUp(reason error, confirm func(error) bool) error {
	switch {
	case confirm == nil:
		return errcode.UnappliedWork.Wrap(reason)
	case confirm(reason):
		return nil
	default:
		return hint.With(errcode.UnappliedWork.New(s.Name()+" stays"), "%s", hint.Of(reason))
	}
}

// unapplied returns the work that would go with the sandbox, or why that cannot be
// told. One that does not run is started offline to find out, and is left as it
// was unless it is about to go.
func (s *Sandbox) unapplied(ctx context.Context, lock state.Lock) (work workspace.Work, err error) {
	r, err := s.dir.Read()
	if err != nil || r.Project == "" {
		return work, err
	}
	if !s.m.Home.ProjectIsThere(r) {
		return work, fmt.Errorf("its project is no longer at %s", r.Project)
	}
	w, putBack, err := s.openWithoutSettings(ctx, r, lock)
	if err != nil {
		return work, err
	}
	// Without a baseline, each file that the project lacks counts as work.
	if work, err = w.Unapplied(ctx); err == nil && work.IsEmpty() && ctx.Err() == nil {
		return work, nil
	}
	return work, cmp.Or(err, putBack())
}

func (s *Sandbox) delete(r state.Record) (Removed, error) {
	removal, err := s.dir.Delete()
	if errors.Is(err, fs.ErrNotExist) {
		return Removed{}, nil // a throwaway removes itself
	}
	if err == nil && r.MachineID != "" {
		s.m.Home.Undo().Forget(r.MachineID, undo.Reset, undo.Restore)
	}
	return Removed{Bytes: removal.Freed}, err
}

// moveToUndo takes away a sandbox that has stopped, by one rename.
func (s *Sandbox) moveToUndo(ctx context.Context, r state.Record) (Removed, error) {
	// An apply may still be recording what it took.
	applying, err := flock.Wait(ctx, s.dir.WorkspaceLock(), flock.Exclusive, nil)
	if err != nil {
		return Removed{}, err
	}
	defer applying.Close()
	if r.Name == "" {
		r, _ = s.dir.ReadOwner()
	}
	entry, err := s.m.Home.Undo().Begin(undoRecord(r, undo.Remove, "the sandbox, with its disk and snapshots"))
	if err != nil {
		return Removed{}, err
	}
	defer entry.Close()
	if err := s.dir.MoveTo(state.Removed(entry.Entry)); err != nil {
		return Removed{}, err
	}
	return Removed{Bytes: entry.Size(), IsKept: true}, nil
}

// undoRemove brings a sandbox back as it was, but stopped if it ran. If its name
// is in use again, the sandbox that has it stays, and this one gets another.
func (m *Manager) undoRemove(ctx context.Context, e *undo.Held) (Undone, error) {
	dir, err := m.Home.Dir(e.Sandbox)
	if err != nil {
		return Undone{}, err
	}
	dir, lock, err := dir.LockFree(ctx, m.Report.Spin)
	if err != nil {
		return Undone{}, err
	}
	defer lock.Release()
	kept, name := state.Removed(e.Entry), dir.Name()
	switch old, err := kept.ReadAsStored(); {
	case err == nil:
		isSecond := name != e.Sandbox || old.IsDefault && m.Home.DefaultOf(m.Home.FollowProject(old).Project).Exists()
		now := old
		if now.Name = name; isSecond || old.Throwaway {
			now = old.CopyNamed(name)
		}
		if err := kept.Update(old, now); err != nil {
			return Undone{}, err
		}
	case name != e.Sandbox:
		err := fmt.Errorf("there is a sandbox named %s again, and the old one cannot be renamed: %w", e.Sandbox, err)
		return Undone{}, hint.With(err, "run `sandbox rm %s`, then `sandbox undo --id %s`", e.Sandbox, e.ID())
	}
	if err := kept.MoveTo(dir); err != nil {
		return Undone{}, err
	}
	dir.ClearMarks()
	return Undone{Sandbox: name}, e.Delete()
}
