package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/undo"
)

// RestoreSnapshot takes a sandbox back to a snapshot, which stays, and leaves it
// running. The state that this replaces is kept for Undo.
func (m *Manager) RestoreSnapshot(ctx context.Context, name, tag string, opts UpOptions) error {
	opts.asIs = true
	if err := m.restore(ctx, name, tag, opts); err != nil {
		return err
	}
	return m.awaitBoot(ctx, name, opts)
}

func (m *Manager) restore(ctx context.Context, name, tag string, opts UpOptions) error {
	lock, err := m.lockSnapshot(ctx, name, tag)
	if err != nil {
		return err
	}
	defer lock.release()
	d := m.dir(name)
	r, err := d.read()
	if err != nil || r.Throwaway {
		return errors.Join(err, errThrowaway(r))
	}
	defer os.RemoveAll(string(d.draft()))
	if err := m.draftSnapshot(d, tag); err != nil {
		return err
	}
	entry, err := m.beginUndo(undo.Restore, r, "its state before the restore of "+tag)
	if err != nil {
		return err
	}
	defer entry.Close()
	return m.swapLive(ctx, r, d.draft(), entry, opts, lock)
}

// undoRestore restores the state that a restore replaced, and keeps the present one in turn.
func (m *Manager) undoRestore(ctx context.Context, e *undo.Held, opts UpOptions) (Undone, error) {
	r, lock, err := m.lockMachine(ctx, e.Entry)
	if err != nil {
		return Undone{}, err
	}
	done, err := m.swapLiveBack(ctx, r, e, opts, lock)
	if lock.release(); err != nil {
		return done, err
	}
	return done, m.awaitBoot(ctx, r.Name, opts)
}

func (m *Manager) swapLiveBack(ctx context.Context, r record, e *undo.Held, opts UpOptions, lock nameLock) (Undone, error) {
	// The entry is laid out like a sandbox: live/, and the drives that this names.
	kept := dir(e.Dir)
	if err := m.copyPins(kept, m.dir(r.Name)); err != nil {
		return Undone{}, err
	}
	redo, err := m.undoStore().Begin(byUndo(r.undoRecord(undo.Restore, "its state before an undo")))
	if err != nil {
		return Undone{}, err
	}
	defer redo.Close()
	if err = m.swapLive(ctx, r, kept.live(), redo, opts, lock); exists(string(kept.live())) {
		return Undone{}, err
	}
	return Undone{Sandbox: r.Name, Displaced: redo.ID()}, errors.Join(err, e.Delete())
}

// swapLive stops r, moves its state into entry, and starts it from the checkpoint to.
func (m *Manager) swapLive(ctx context.Context, r record, to checkpoint, entry *undo.Held, opts UpOptions, lock nameLock) error {
	d := m.dir(r.Name)
	err := m.copyPins(d, dir(entry.Dir))
	if err == nil {
		_ = os.Remove(to.keepReplacedIn())
		err = errors.Join(os.Symlink(entry.Name(), to.keepReplacedIn()), durable.Sync(string(to)))
	}
	if err == nil {
		// Until the swap is committed, the state that it replaces must stay whole.
		err = m.stopAndSave(ctx, r.Name, stopRequest{FlushOnly: true, NoSave: opts.Leave.NoSave}, lock)
	}
	if err == nil {
		err = d.rewind(ctx, to)
	}
	if err != nil && exists(string(to)) {
		return errors.Join(err, entry.Delete())
	}
	if err == nil {
		_, err = m.up(ctx, Target{Name: r.Name, Named: true}, opts, lock)
	}
	return err
}

// copyPins links into to the drives that the live state of from needs.
func (m *Manager) copyPins(from, to dir) error {
	v, _ := from.live().drives() // a restore is how a damaged state is put right
	for _, pin := range v.pins() {
		if _, err := store.Load(to.file(pin)); err == nil {
			continue
		}
		if pinned, err := store.Load(from.file(pin)); err == nil {
			if _, err := pinned.Pin(to.file(pin), m.copies()); err != nil {
				return err
			}
		}
	}
	return nil
}

// keepReplacedIn is a link that holds the name of the undo entry that is to get the
// live state which c replaces. It is committed with c, so whoever finishes the
// replacement after a kill keeps that state too.
func (c checkpoint) keepReplacedIn() string { return filepath.Join(string(c), "keep-replaced-in") }

// retireLive makes way for the next checkpoint.
func (d dir) retireLive() error {
	name, err := os.Readlink(d.next().keepReplacedIn())
	if err == nil {
		err = durable.Rename(string(d.live()), string(dir(undoStore(d.home()).Folder(name)).live()))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("keep the replaced state for undo: %w", err)
	}
	// There is one left only if the entry has been pruned, or an earlier release made none.
	return os.RemoveAll(string(d.live()))
}
