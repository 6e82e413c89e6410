package supervisor

import (
	"context"
	"fmt"
	"net"
	"os"

	"github.com/sandbox/sandbox/internal/boot"
	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/stopwatch"
	"github.com/sandbox/sandbox/internal/unixsock"
	"github.com/sandbox/sandbox/internal/wire"
)

// start boots the guest and starts the features. It sets s.listener only if all of that works.
func (s *supervisor) start(watch *stopwatch.Watch, services wire.Mux) (err error) {
	l := s.launch
	s.live.Store(&l.Live)
	// The ports come before the VM, so that one which is taken costs no boot.
	if !l.Live.IsOffline {
		control.TakePorts(s.life, s.dir, &s.ports)
		if err := s.publish(l.Live); err != nil {
			s.suspended = s.dir.Live().HasRAM() // it becomes the waker of the ports that it has taken
			return err
		}
	}
	driver, config := boot.Machine(l, s.dir)
	config.Console, config.Watch = s.log.Writer(), watch
	if l.Restore == s.dir.Live().RAM() {
		config.Restored = s.dir.Live().DropRAM
	}
	if err := s.prepareDisk(); err != nil {
		return err
	}
	if s.machine, err = machine.Boot(s.life, driver, config); err != nil {
		s.log.Print(err)
		return err
	}
	err = s.startFeatures(watch, services)
	// Settings are remembered only once they have worked.
	if err == nil {
		err = s.remember()
	}
	// Until the socket exists, other commands wait for the name lock instead.
	var listener net.Listener
	if err == nil {
		_ = os.Remove(s.dir.HiddenSocket()) // a killed supervisor's
		listener, err = unixsock.Listen(s.dir.Socket())
	}
	if err != nil {
		s.closeFeatures()
		_ = s.machine.Shutdown(s.life)
		return err
	}
	s.listener = listener
	s.log.Print("ready")
	return nil
}

// prepareDisk makes the live checkpoint ready for the guest to change.
func (s *supervisor) prepareDisk() error {
	l, live := s.launch, s.dir.Live()
	// RAM fits a disk only until either has moved on, and would then corrupt it.
	if l.Restore != live.RAM() && live.HasRAM() {
		if err := live.DropRAM(); err != nil {
			return err
		}
	}
	// A reset is recorded first. The other way round, a kill would leave the next reset to undo it.
	if old, _ := live.Drives(); old.Resets != l.Drives.Resets {
		if err := s.remember(); err != nil {
			return err
		}
	}
	if err := live.SetDrives(l.Drives); err != nil {
		return err
	}
	switch l.Restore {
	case "":
		s.log.Printf("booting on %s", l.VMM.Name)
	case live.RAM():
		s.log.Printf("resuming on %s", l.VMM.Name)
	default:
		s.log.Printf("starting from a template on %s", l.VMM.Name)
	}
	if l.Record.HasMemory() {
		return live.MarkMemoryUnsaved()
	}
	return nil
}

func (s *supervisor) startFeatures(watch *stopwatch.Watch, services wire.Mux) error {
	timeout := s.launch.Timeout
	silent := hint.With(fmt.Errorf("the guest has booted, but gave no answer within %v", timeout), "see `sandbox logs`; on a busy host, raise SANDBOX_BOOT_TIMEOUT")
	for _, f := range features(base{s, watch}) {
		ctx, cancel := context.WithTimeoutCause(s.life, timeout, silent)
		err := f.Start(ctx, s.launch.Live, services)
		if cancel(); err != nil {
			return err
		}
		s.features = append(s.features, f)
	}
	return nil
}

func (s *supervisor) remember() error {
	old, err := s.dir.Read()
	if err != nil {
		return err
	}
	return s.dir.Update(old, s.launch.Record)
}
