package control

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/stopwatch"
	"github.com/sandbox/sandbox/internal/unixsock"
	"github.com/sandbox/sandbox/internal/vm"
	"github.com/sandbox/sandbox/internal/wire"
)

// SupervisorName is the argv[0] that makes this binary a supervisor.
const SupervisorName = "sandbox-supervisor"

// The descriptors that a supervisor inherits.
const (
	// LaunchFD is the connection on which it answers one call of LaunchService.
	LaunchFD = 3 + iota
	// NameLockFD is held until the supervisor is ready, so that other commands see
	// a launch as one step even if the command that began it is killed.
	NameLockFD
	RunLockFD
)

// Launch is what a supervisor is told to boot.
type Launch struct {
	Record  state.Record  `json:"record"`
	VMM     state.VMM     `json:"vmm"`
	Timeout time.Duration `json:"timeout"`
	Drives  state.Drives  `json:"drives"`
	// Restore is saved RAM to start from: a template's, or the sandbox's own.
	Restore string `json:"restore"`
	// Cold has the sandbox's browsers boot too, instead of restoring a template.
	Cold bool `json:"cold,omitempty"`
	// Volatile says that nothing on the disk will be kept.
	Volatile bool `json:"volatile,omitempty"`
	// NoPush keeps the memory from its remote.
	NoPush bool `json:"no_push,omitempty"`
	// Live is what is in force at first.
	Live Live `json:"live"`
	// Cache is for browsers, and for the port waker, which may have to start the sandbox.
	Cache string `json:"cache"`
}

// LaunchService returns how long each step took.
var LaunchService = wire.Service[Launch, []stopwatch.Lap]{Name: "launch"}

// BootError is a failure of the VM, rather than of getting a supervisor to try.
type BootError struct{ error }

func (e BootError) Unwrap() error { return e.error }

// Supervisor is a supervisor that this process has started.
type Supervisor struct {
	process *os.Process
	exited  chan struct{}
}

// Start starts a supervisor and waits until its guest is ready. If that fails,
// nothing is left running. A throwaway ends when this process does.
func Start(ctx context.Context, d state.Dir, l Launch, lock state.Lock, env []string, watch *stopwatch.Watch) (*Supervisor, error) {
	// A supervisor that is on its way out still has this.
	running, err := flock.Wait(ctx, d.RunLock(), flock.Exclusive, nil)
	if err != nil {
		return nil, err
	}
	defer running.Close()
	log, err := d.ConsoleLog().Open()
	if err != nil {
		return nil, err
	}
	defer log.Close()
	ours, theirs, err := unixsock.Pair()
	if err != nil {
		return nil, err
	}
	defer ours.Close()

	// /proc/self/exe is this very binary even after an upgrade has replaced it.
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{SupervisorName, string(d)}, Dir: "/", Env: env,
		Stderr: log, ExtraFiles: []*os.File{theirs, lock.File, running},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if l.Record.Throwaway {
		_, err = cmd.StdinPipe() // its end tells the supervisor that we have gone
	}
	if err == nil {
		err = errors.Join(vm.HideDescriptors(), cmd.Start())
	}
	_ = theirs.Close()
	if err != nil {
		return nil, fmt.Errorf("start the supervisor: %w", err)
	}
	s := &Supervisor{cmd.Process, make(chan struct{})}
	go func() {
		// A long-lived front would otherwise collect zombies.
		defer close(s.exited)
		_ = cmd.Wait()
	}()

	laps, err := LaunchService.Call(ctx, func(context.Context) (net.Conn, error) { return ours, nil }, l)
	if watch.Lap("start the supervisor", laps...); err == nil {
		return s, nil
	}
	if errcode.Of(err) == errcode.PortInUse {
		// Nothing else was tried. A sandbox that is still suspended needs this supervisor as its port waker.
		if !d.Live().HasRAM() {
			s.End()
		}
		return nil, err
	}
	switch s.End(); {
	case errors.Is(err, wire.ErrLost):
		err = hint.With(fmt.Errorf("the supervisor died: %v", cmd.ProcessState), "repeat the command, or run `sandbox doctor`")
	default:
		err = BootError{err}
	}
	if d.Home().IsFull() {
		err = hint.With(errcode.DiskFull.Wrap(err), "the host's disk is full: free some space, then repeat the command")
	}
	return nil, err
}

// End has the supervisor stop its guest, and waits until it has exited.
func (s *Supervisor) End() {
	_ = s.process.Signal(syscall.SIGTERM)
	<-s.exited
}
