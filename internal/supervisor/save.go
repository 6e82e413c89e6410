package supervisor

import (
	"context"
	"errors"
	"os"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/wire"
)

// save writes a checkpoint and runs on or, if it is the live one, suspends.
// If it fails, the sandbox runs on as before.
func (s *supervisor) save(to state.Checkpoint) error {
	saving, err := flock.Wait(s.life, s.dir.SaveLock(), flock.Exclusive, nil)
	if err != nil {
		return err
	}
	defer saving.Close()
	if to == s.dir.Live() {
		return s.suspend(func() bool { return true })
	}
	return s.checkpoint(to)
}

// suspend first hides the socket. From then on commands wait for the name lock and
// resume, and connections wait for the port waker. It gives up if confirm then says so.
func (s *supervisor) suspend(confirm func() bool) (err error) {
	socket, hidden := s.dir.Socket(), s.dir.Socket()+".hidden"
	if err := os.Rename(socket, hidden); err != nil {
		return err
	}
	s.ports.Serve(nil)
	if confirm() {
		if err = s.checkpoint(s.dir.Live()); err == nil {
			return os.Remove(hidden)
		}
	}
	s.ports.Serve(s.openActive)
	return errors.Join(err, os.Rename(hidden, socket))
}

func (s *supervisor) checkpoint(to state.Checkpoint) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped != nil {
		return wire.ErrLost
	}
	if err := s.checkAwake(); err != nil {
		return err
	}
	live, settings := s.dir.Live(), s.launch.Record.Settings
	// Finding out by trying would fill the disk under the guest.
	if err := machine.CheckRoom(string(live), int64(settings.RAM)); err != nil {
		return err
	}
	if to == live {
		for _, f := range s.features {
			f.BeforeSuspend(s.life)
		}
	}
	// No signal interrupts the rest. A guest that is left frozen would lose what it wants to write at shutdown.
	ctx := context.Background()
	if err := s.machine.Freeze(ctx); err != nil {
		return err
	}
	err := durable.Sync(live.Disk())
	if err == nil && to != live {
		err = to.CopyDisk(live)
	}
	if err == nil {
		about := state.SavedRAM{Protocol: wire.Version, CPU: machine.CPU(), VMM: s.launch.VMM, Settings: settings}
		err = to.SaveRAM(about, func(dir string) error { return s.machine.Save(ctx, dir) })
	}
	// If RAM that was half committed cannot be taken back, the guest must not run on.
	if to != live || err != nil && live.DropRAM() == nil {
		return errors.Join(err, s.machine.Thaw(ctx))
	}
	s.refuseCalls()
	s.suspended = true
	s.machine.Kill()
	s.log.Print("suspended")
	return err
}
