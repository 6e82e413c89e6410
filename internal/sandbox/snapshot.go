package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/undo"
)

// Snapshots lists the sandbox's snapshots, oldest first.
func (s *Sandbox) Snapshots() ([]state.Snapshot, error) { return s.dir.Snapshots(), s.CheckExists() }

// SaveSnapshot checkpoints the sandbox, whose commands run on.
func (s *Sandbox) SaveSnapshot(ctx context.Context, tag string) error {
	snapshot, err := s.dir.Snapshot(tag)
	if err != nil {
		return err
	}
	lock, err := s.lockExisting(ctx)
	if err != nil {
		return err
	}
	defer lock.Release()
	if snapshot.Exists() {
		err := errcode.Exists.Wrap(fmt.Errorf("%s already has a snapshot %q", s.Name(), tag))
		return hint.With(err, "choose another tag, or first run `sandbox snapshot rm -n %s %s`", s.Name(), tag)
	}
	defer s.m.Report.Spin("Saving " + s.Name())()
	defer s.dir.Draft().Delete()
	if err := s.saveDraft(ctx, lock); err != nil {
		return err
	}
	return s.dir.CommitDraft(snapshot)
}

// saveDraft makes the draft a checkpoint of the sandbox as it is now, and leaves
// the sandbox as it was. The caller has the name lock, and deletes the draft.
func (s *Sandbox) saveDraft(ctx context.Context, lock state.Lock) (err error) {
	now := s.probe(ctx)
	// A crash may have left notes that a copy would later commit over newer ones.
	if r, _ := s.dir.Read(); now == control.Stopped && r.HasMemory() {
		if err := s.stopAndSave(ctx, control.StopRequest{}, lock); err != nil {
			s.warnf("%v", err)
		}
	}
	if !now.IsDown() {
		err = errors.Join(s.save(ctx, now, s.dir.Draft()), context.Cause(ctx))
	} else if err = s.dir.WaitStopped(ctx); err == nil {
		err = s.dir.Draft().Copy(s.dir.Live())
	}
	if err != nil {
		return fmt.Errorf("save %s: %w", s.Name(), err)
	}
	return nil
}

// RemoveSnapshot deletes a snapshot.
func (s *Sandbox) RemoveSnapshot(ctx context.Context, tag string) (store.Removal, error) {
	snapshot, lock, err := s.lockSnapshot(ctx, tag)
	if err != nil {
		return store.Removal{}, err
	}
	defer lock.Release()
	return s.dir.DeleteSnapshot(snapshot)
}

func (s *Sandbox) lockSnapshot(ctx context.Context, tag string) (state.Checkpoint, state.Lock, error) {
	snapshot, err := s.dir.Snapshot(tag)
	if err != nil {
		return "", state.Lock{}, err
	}
	lock, err := s.lockExisting(ctx)
	if err == nil && !snapshot.Exists() {
		lock.Release()
		err = s.errNoSnapshot(tag)
	}
	return snapshot, lock, err
}

func (s *Sandbox) errNoSnapshot(tag string) error {
	return hint.With(errcode.NotFound.Wrap(fmt.Errorf("%s has no snapshot %q", s.Name(), tag)), "see `sandbox snapshot ls -n %s`", s.Name())
}

// draftFromSnapshot makes the draft a copy of a snapshot. The caller has the name lock, and deletes the draft.
func (s *Sandbox) draftFromSnapshot(tag string) error {
	snapshot, err := s.dir.Snapshot(tag)
	if err != nil {
		return err
	}
	if !snapshot.Exists() {
		return s.errNoSnapshot(tag)
	}
	droppedRAM, err := s.dir.DraftFrom(snapshot)
	if err == nil && droppedRAM {
		s.warnf("the RAM of the snapshot %s has changed since it was saved, so only its files come back", tag)
	}
	return err
}

// RestoreSnapshot takes the sandbox back to a snapshot, which stays, and leaves it
// running. The state that this replaces is kept for Undo.
func (s *Sandbox) RestoreSnapshot(ctx context.Context, tag string, opts StopOptions) error {
	if err := s.restore(ctx, tag, opts); err != nil {
		return err
	}
	return s.awaitBoot(ctx, UpOptions{asIs: true})
}

func (s *Sandbox) restore(ctx context.Context, tag string, opts StopOptions) error {
	_, lock, err := s.lockSnapshot(ctx, tag)
	if err != nil {
		return err
	}
	defer lock.Release()
	r, err := s.dir.Read()
	if err = cmp.Or(err, refuseThrowaway(r)); err != nil {
		return err
	}
	defer s.dir.Draft().Delete()
	if err := s.draftFromSnapshot(tag); err != nil {
		return err
	}
	entry, err := s.m.Home.Undo().Begin(undoRecord(r, undo.Restore, "its state before the restore of "+tag))
	if err != nil {
		return err
	}
	defer entry.Close()
	return s.swapLive(ctx, s.dir.Draft(), entry, opts, lock)
}

// undoRestore restores the state that a restore replaced, and keeps the present one in turn.
func (s *Sandbox) undoRestore(ctx context.Context, r state.Record, e *undo.Held, opts StopOptions, lock state.Lock) (Undone, error) {
	kept := state.Replaced(e.Entry)
	if err := s.m.Home.CopyLivePins(kept, s.dir); err != nil {
		return Undone{}, err
	}
	redo, err := s.m.Home.Undo().Begin(byUndo(undoRecord(r, undo.Restore, "its state before an undo")))
	if err != nil {
		return Undone{}, err
	}
	defer redo.Close()
	if err = s.swapLive(ctx, kept.Live(), redo, opts, lock); kept.Live().Exists() {
		return Undone{}, err
	}
	return Undone{Sandbox: r.Name, Displaced: redo.ID()}, errors.Join(err, e.Delete())
}

// swapLive stops the sandbox, moves its state into entry, and starts it from the checkpoint to.
func (s *Sandbox) swapLive(ctx context.Context, to state.Checkpoint, entry *undo.Held, opts StopOptions, lock state.Lock) error {
	err := s.m.Home.CopyLivePins(s.dir, state.Replaced(entry.Entry))
	if err == nil {
		err = to.KeepReplacedIn(entry.Name())
	}
	if err == nil {
		// Until the swap is committed, the state that it replaces must stay whole.
		err = s.stopAndSave(ctx, control.StopRequest{FlushOnly: true, NoSave: opts.NoSave}, lock)
	}
	if err == nil {
		err = s.dir.ReplaceLive(ctx, to)
	}
	if err != nil && to.Exists() {
		return errors.Join(err, entry.Delete())
	}
	if err == nil {
		_, err = s.up(ctx, UpOptions{asIs: true}, lock)
	}
	return err
}
