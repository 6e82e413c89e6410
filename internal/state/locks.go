package state

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/sandbox/sandbox/internal/flock"
)

// Lock is a sandbox's name lock. Whoever creates, starts, stops, saves or removes the sandbox holds it.
type Lock struct{ *os.File }

// Release gives the lock up.
func (l Lock) Release() {
	_ = os.Remove(l.Name())
	_ = l.Close()
}

// Waiting is called when a lock is taken by someone else. It returns what to call after the wait.
type Waiting func(title string) (finish func())

// Lock waits for the name lock, and then repairs what a killed command has left.
func (d Dir) Lock(ctx context.Context, waiting Waiting) (Lock, error) {
	if err := os.MkdirAll(d.Home().sandboxes(), 0o700); err != nil {
		return Lock{}, err
	}
	finish := func() {}
	f, err := flock.Wait(ctx, d.nameLock(), flock.Exclusive, func() { finish = waiting("Waiting for another command on " + d.Name()) })
	finish()
	if err != nil {
		return Lock{}, err
	}
	if err := d.repair(ctx); err != nil {
		Lock{f}.Release()
		return Lock{}, err
	}
	return Lock{f}, nil
}

// TryLock takes the name lock, or fails with flock.ErrHeld.
func (d Dir) TryLock() (Lock, error) {
	f, err := flock.Try(d.nameLock(), flock.Exclusive)
	return Lock{f}, err
}

// LockFree locks d or, if that sandbox exists, the first of NAME-2, NAME-3... that does not.
func (d Dir) LockFree(ctx context.Context, waiting Waiting) (Dir, Lock, error) {
	for n, free := 2, d; ; n, free = n+1, d.numbered(n) {
		if free.Exists() {
			continue
		}
		lock, err := free.Lock(ctx, waiting)
		if err != nil || !free.Exists() {
			return free, lock, err
		}
		lock.Release()
	}
}

// HasSupervisor reports whether one holds the run lock. It may be starting or stopping.
func (d Dir) HasSupervisor() bool {
	lock, err := flock.Try(d.RunLock(), flock.Shared)
	if err == nil {
		_ = lock.Close()
	}
	return errors.Is(err, flock.ErrHeld)
}

// WaitStopped returns once the supervisor and the VMM have both gone. The VMM holds a lock on the disk.
func (d Dir) WaitStopped(ctx context.Context) error {
	for _, path := range []string{d.RunLock(), d.Live().Disk()} {
		if !exists(path) {
			continue
		}
		lock, err := flock.Wait(ctx, path, flock.Exclusive, nil)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		_ = lock.Close()
	}
	return nil
}

// Sweep clears away what killed commands have left. What it cannot clear does no
// harm, and the next sweep tries again. It returns the throwaways that it has kept.
func (h Home) Sweep() (kept []Dir) {
	noWait, cancel := context.WithCancel(context.Background())
	cancel()
	entries, _ := os.ReadDir(h.sandboxes())
	for _, entry := range entries {
		name, wasLocked := strings.CutPrefix(entry.Name(), lockPrefix)
		d := h.dir(name)
		if strings.HasPrefix(name, trashPrefix) {
			_ = os.RemoveAll(string(d))
		}
		if !wasLocked && !strings.HasPrefix(name, throwawayPrefix) {
			continue
		}
		lock, err := d.TryLock()
		if err != nil {
			continue
		}
		_, _ = os.RemoveAll(string(d.staging())), d.repair(noWait)
		if to := d.endOrphan(noWait); to != "" {
			kept = append(kept, to)
		}
		lock.Release()
	}
	h.Undo().Tidy()
	return kept
}
