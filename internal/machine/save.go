package machine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/wire"
)

// flushTimeout is how long a guest gets to write out what it has cached.
const flushTimeout = time.Minute

// Freeze leaves the guest's disk clean and its CPUs paused, so that the disk and
// what Save writes belong together, and the disk is whole even alone. A machine
// that Freeze fails on runs on. A restored copy is thawed by Boot.
func (m *Machine) Freeze(ctx context.Context) error {
	if err := m.flush(ctx, wire.Freeze); err != nil {
		// The guest may get to it yet, and takes the calls in order.
		go func() { _, _ = wire.Flush.Call(context.WithoutCancel(ctx), m.Open, wire.Thaw) }()
		return err
	}
	if err := m.Pause(ctx); err != nil {
		return errors.Join(err, m.flush(ctx, wire.Thaw))
	}
	return nil
}

// Thaw undoes Freeze.
func (m *Machine) Thaw(ctx context.Context) error {
	if err := m.Resume(ctx); err != nil {
		return err
	}
	if err := m.flush(ctx, wire.Thaw); err != nil {
		return err
	}
	return m.SyncClock(ctx)
}

func (m *Machine) flush(ctx context.Context, how wire.FlushMode) error {
	ctx, cancel := context.WithTimeoutCause(ctx, flushTimeout, errors.New("the guest did not flush its disk in time"))
	defer cancel()
	_, err := wire.Flush.Call(ctx, m.Open, how)
	return err
}

// Save writes the paused machine to the new directory dir, durably. It may
// need room for all of RAM while it does.
func (m *Machine) Save(ctx context.Context, dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	if err := m.VM.Save(ctx, dir); err != nil {
		return err
	}
	files, err := os.ReadDir(dir)
	for _, file := range files {
		err = errors.Join(err, durable.Sync(filepath.Join(dir, file.Name())))
	}
	return errors.Join(err, durable.Sync(dir))
}

// CheckRoom fails with ENOSPC unless the filesystem of dir has room for size bytes.
func CheckRoom(dir string, size int64) error {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	if free := int64(stat.Bavail) * stat.Bsize; free < size {
		err := fmt.Errorf("it needs %d MiB, and %d MiB are free: %w", size>>20, free>>20, syscall.ENOSPC)
		return hint.With(err, "free some disk space, then repeat the command")
	}
	return nil
}
