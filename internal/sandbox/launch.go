package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/stopwatch"
	"github.com/sandbox/sandbox/internal/unixsock"
	"github.com/sandbox/sandbox/internal/vm"
	"github.com/sandbox/sandbox/internal/wire"
)

// SupervisorName is the argv[0] that makes this binary a supervisor.
const SupervisorName = "sandbox-supervisor"

// The descriptors that a supervisor inherits.
const (
	launchFD = 3 + iota
	// The supervisor holds the name lock until it is ready, so that a launch is
	// one step to other commands even if this one is killed.
	nameLockFD
	runLockFD
)

// launch is what a supervisor is told to boot.
type launch struct {
	Record  record        `json:"record"`
	VMM     vmm           `json:"vmm"`
	Timeout time.Duration `json:"timeout"`
	Drives  drives        `json:"drives"`
	// Extra counts the drives beyond the usual two, which a template must have as many of.
	Extra int `json:"-"`
	// Restore is saved RAM to start from: a template's, or the sandbox's own.
	Restore string `json:"restore"`
	// Cold has its browsers boot too.
	Cold bool `json:"cold,omitempty"`
	// Volatile says that nothing on its disk will be kept.
	Volatile bool `json:"volatile,omitempty"`
	// NoPush keeps the memory from its remote.
	NoPush bool `json:"no_push,omitempty"`
	// Grant is nil for a guest that is to have no network.
	Grant *grant `json:"grant"`
	// Cache is for its browsers, and for a doorman, which may have to start the sandbox.
	Cache string `json:"cache"`
}

type launched struct {
	Laps []stopwatch.Lap `json:"laps"`
	// NoPort says which port could not be opened. Nothing else was tried then.
	NoPort string `json:"no_port,omitempty"`
}

var launchService = wire.Service[launch, launched]{Name: "launch"}

// bootError is a failure of the VM, rather than of getting a supervisor to try.
type bootError struct{ error }

func (e bootError) Unwrap() error { return e.error }

// supervisorProcess is a supervisor that this process started.
type supervisorProcess struct {
	cmd    *exec.Cmd
	record record
	// lifeline is its standard input, whose end is the end of a throwaway sandbox.
	lifeline io.Closer
}

// launch starts a supervisor and waits until its guest is ready. If that fails,
// nothing is left running.
func (m *Manager) launch(ctx context.Context, l launch, lock nameLock) (*supervisorProcess, error) {
	if err := m.checkReplaced(l.Record); err != nil {
		return nil, err
	}
	d := m.dir(l.Record.Name)
	// A supervisor that is on its way out still has this.
	running, err := flock.Wait(ctx, d.runLock(), flock.Exclusive, nil)
	if err != nil {
		return nil, err
	}
	defer running.Close()
	log, err := openLog(d.log())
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
	s := &supervisorProcess{record: l.Record, cmd: &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{SupervisorName, string(d)}, Dir: "/",
		Stderr: log, ExtraFiles: []*os.File{theirs, lock.File, running},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}}
	if s.lifeline, err = s.cmd.StdinPipe(); err == nil {
		err = errors.Join(vm.HideDescriptors(), s.cmd.Start())
	}
	_ = theirs.Close()
	if err != nil {
		return nil, fmt.Errorf("start the supervisor: %w", err)
	}
	l.Cache = m.Store.Dir
	reply, err := launchService.Call(ctx, func(context.Context) (net.Conn, error) { return ours, nil }, l)
	m.Watch.Lap("start the supervisor", reply.Laps...)
	if reply.NoPort != "" {
		s.end()
		return nil, portHint(errors.New(reply.NoPort))
	}
	if err != nil {
		s.end()
		if errors.Is(err, wire.ErrLost) {
			err = hint.With(fmt.Errorf("the supervisor died: %v", s.cmd.ProcessState), "repeat the command, or run `sandbox doctor`")
		} else {
			err = bootError{err}
		}
		if m.DiskIsFull() {
			err = hint.With(err, "the host's disk is full: free some space, then repeat the command")
		}
		return nil, err
	}
	d.unpinUnused()
	m.refillReserve()
	m.checkMemory(ctx, l.Record)
	return s, nil
}

func (s *supervisorProcess) end() {
	_ = s.cmd.Process.Signal(syscall.SIGTERM)
	_ = s.cmd.Wait()
	_ = s.lifeline.Close()
}

// machine describes the sandbox in d, as l would have it run.
func (l launch) machine(d dir) (vm.Driver, machine.Config) {
	r, kernel := l.Record, d.file(images.Kernel)
	return l.VMM.in(d).driver(), machine.Config{
		Spec: vm.Spec{
			Dir: d.file("vm"), Kernel: filepath.Join(kernel, images.KernelFile), Restore: l.Restore,
			CPUs: r.Settings.CPUs, RAM: int64(r.Settings.RAM), Disk: d.disk(), Layers: l.Drives.files(d),
		},
		Mounts: l.Drives.mounts(), Systemd: l.hasSystemd(), Volatile: l.Volatile,
		Modules: filepath.Join(kernel, images.BootModules), Hostname: r.Name, MachineID: r.MachineID, BootTimeout: l.Timeout,
	}
}

// bootTimeout returns SANDBOX_BOOT_TIMEOUT, or the default.
func bootTimeout() (time.Duration, error) {
	text := os.Getenv("SANDBOX_BOOT_TIMEOUT")
	timeout, err := time.ParseDuration(text)
	if text != "" && (err != nil || timeout <= 0) {
		return 0, hint.With(fmt.Errorf("SANDBOX_BOOT_TIMEOUT is %q", text), "set it to a duration such as 5m")
	}
	return cmp.Or(timeout, machine.DefaultBootTimeout), nil
}
