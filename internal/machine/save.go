package machine

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/wire"
)

// No step of a save may wait for ever on the guest or the VMM.
const (
	flushTimeout = time.Minute
	saveTimeout  = 10 * time.Minute
)

var errSlowFlush = errors.New("the guest did not flush its disk in time")

// Freeze flushes the guest's disk and pauses its CPUs, so that the disk matches what Save writes
// and is also consistent on its own. If Freeze fails, the machine keeps running. Boot thaws a
// restored copy.
func (m *Machine) Freeze(ctx context.Context) error {
	return m.freeze(ctx, func(context.Context) {})
}

// freeze calls flushed while the guest can still answer, and no longer writes.
func (m *Machine) freeze(ctx context.Context, flushed func(context.Context)) error {
	background := context.WithoutCancel(ctx)
	ctx, cancel := context.WithTimeoutCause(ctx, flushTimeout, errSlowFlush)
	defer cancel()
	// A slow guest may freeze after the timeout, so the thaw must wait for the freeze to finish.
	frozen, kept := make(chan error, 1), make(chan bool, 1)
	go func() {
		_, err := wire.Flush.Call(background, m.Open, wire.Freeze)
		if frozen <- err; !<-kept {
			_, _ = wire.Flush.Call(background, m.Open, wire.Thaw)
		}
	}()
	var err error
	select {
	case err = <-frozen:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err == nil {
		flushed(ctx)
		err = m.Pause(ctx)
	}
	kept <- err == nil
	return err
}

// Thaw undoes Freeze, if that has succeeded.
func (m *Machine) Thaw(ctx context.Context) error {
	if !m.live.paused.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, flushTimeout, errSlowFlush)
	defer cancel()
	if err := m.Resume(ctx); err != nil {
		return err
	}
	if _, err := wire.Flush.Call(ctx, m.Open, wire.Thaw); err != nil {
		return err
	}
	return m.SyncClock(ctx)
}

// Save writes the paused machine to the new directory dir, durably. It calls
// captured as soon as the machine may run again, unless it fails before that.
func (m *Machine) Save(ctx context.Context, dir string, captured func()) error {
	ctx, cancel := context.WithTimeoutCause(ctx, saveTimeout, errors.New("the VMM did not save in time"))
	defer cancel()
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	if err := m.VM.Save(ctx, dir, captured); err != nil {
		return err
	}
	files, err := os.ReadDir(dir)
	for _, file := range files {
		err = errors.Join(err, durable.Sync(filepath.Join(dir, file.Name())))
	}
	return errors.Join(err, durable.Sync(dir))
}
