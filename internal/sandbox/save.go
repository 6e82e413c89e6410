package sandbox

import (
	"context"
	"errors"
	"os"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/wire"
)

// saveLock is held by a supervisor while it saves, so that the next command
// waits for it even if the one that asked has been killed.
func (d dir) saveLock() string { return d.file("save.lock") }

// save writes a checkpoint and runs on or, if it is the live one, suspends.
// If it fails, the sandbox runs on as before.
func (s *supervisor) save(ctx context.Context, to checkpoint) error {
	saving, err := flock.Wait(ctx, s.dir.saveLock(), flock.Exclusive, nil)
	if err != nil {
		return err
	}
	defer saving.Close()
	if to == s.dir.live() {
		return s.suspend(ctx, func() bool { return true })
	}
	return s.checkpoint(ctx, to)
}

// suspend first hides the socket, so that from then on commands wait for the
// name lock and resume, and connections wait for the doorman. It gives up if confirm then says so.
func (s *supervisor) suspend(ctx context.Context, confirm func() bool) (err error) {
	socket, hidden := s.dir.socket(), s.dir.socket()+".hidden"
	if err := os.Rename(socket, hidden); err != nil {
		return err
	}
	s.network.ports.Serve(nil)
	if confirm() {
		if err = s.checkpoint(ctx, s.dir.live()); err == nil {
			return os.Remove(hidden)
		}
	}
	s.network.ports.Serve(s.activity.count(s.openGuest))
	return errors.Join(err, os.Rename(hidden, socket))
}

func (s *supervisor) checkpoint(ctx context.Context, to checkpoint) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped != nil {
		return wire.ErrLost
	}
	if err := s.checkAwake(); err != nil {
		return err
	}
	live := s.dir.live()
	// Finding out by trying would fill the disk under the guest.
	if err := machine.CheckRoom(string(live), int64(s.record.Settings.RAM)); err != nil {
		return err
	}
	if s.memory != nil && to == live {
		s.collectMemory(ctx)
	}
	// A guest that is left frozen would lose what it wants to write at shutdown.
	ctx = context.WithoutCancel(ctx)
	if err := s.machine.Freeze(ctx); err != nil {
		return err
	}
	err := durable.Sync(live.disk())
	if err == nil && to != live {
		err = to.copyDisk(live)
	}
	if err == nil {
		err = to.saveRAM(ctx, s.machine, s.vmm, s.record.Settings)
	}
	// If RAM that was half committed cannot be taken back, the guest must not run on.
	if to != live || err != nil && live.dropRAM() == nil {
		return errors.Join(err, s.machine.Thaw(ctx))
	}
	s.close()
	s.suspended = true
	s.machine.Kill()
	s.log.Print("suspended")
	return err
}
