package supervisor

import (
	"context"
	"errors"
	"os"
	"sync"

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
	socket, hidden := s.dir.Socket(), s.dir.HiddenSocket()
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
	live := s.dir.Live()
	// The guest could not even flush its disk.
	if err := s.dir.Home().CheckNotFull(); err != nil {
		return err
	}
	for _, f := range s.features {
		if f.BeforeCheckpoint(s.life); to == live {
			f.BeforeSuspend(s.life)
		}
	}
	turn, err := s.dir.Home().TakeTurn(s.life)
	if err != nil {
		return err
	}
	defer turn.Close()
	// No signal interrupts the rest. A guest that is left frozen would lose what it wants to write at shutdown.
	ctx := context.Background()
	if to != live {
		return s.copyTo(ctx, to)
	}
	if err := s.machine.Freeze(ctx); err != nil {
		return err
	}
	// If RAM that was half committed cannot be taken back, the guest must not run on.
	if err = s.saveRAM(ctx, live, func() {}); err != nil && live.DropRAM() == nil {
		return errors.Join(err, s.machine.Thaw(ctx))
	}
	s.refuseCalls()
	s.suspended = true
	s.machine.Kill()
	s.log.Print("suspended")
	return err
}

// copyTo lets the guest run on before anything is flushed.
func (s *supervisor) copyTo(ctx context.Context, to state.Checkpoint) error {
	thaw := sync.OnceValue(func() error { return s.machine.Thaw(ctx) })
	err := to.CopyDisk(s.dir.Live(), func(from, to string) (bool, error) { return s.machine.FreezeWithCopy(ctx, from, to) })
	if err == nil {
		err = s.saveRAM(ctx, to, func() { go thaw() }) //nolint:errcheck // the next call has its error
	}
	return errors.Join(err, thaw())
}

// saveRAM adds the frozen machine to a checkpoint that has its disk.
func (s *supervisor) saveRAM(ctx context.Context, to state.Checkpoint, captured func()) error {
	about := state.SavedRAM{Protocol: wire.Version, Processor: machine.CPU(), VMM: s.launch.VMM, Settings: s.launch.Record.Settings}
	return to.SaveRAM(about, func(dir string) error {
		if err := s.machine.Save(ctx, dir, captured); err != nil {
			return err
		}
		return durable.Sync(to.Disk())
	})
}
