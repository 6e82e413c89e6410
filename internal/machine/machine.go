// Package machine boots a VM with this binary as its init, and talks to that init. Sandboxes,
// templates and image builders are all machines.
package machine

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/kmod"
	"github.com/sandbox/sandbox/internal/stopwatch"
	"github.com/sandbox/sandbox/internal/vm"
	"github.com/sandbox/sandbox/internal/wire"
)

// DefaultBootTimeout allows for many emulated boots at once on few cores.
const DefaultBootTimeout = 2 * time.Minute

// Config describes a machine.
type Config struct {
	// Boot fills in Spec.Initrd. Spec.Console is optional.
	vm.Spec
	// Modules is the directory of the kernel modules that init loads.
	Modules string
	// AllModules, if set, is the archive from which the guest gets any other module that it wants.
	AllModules string
	// Init is the binary that becomes init (PID 1). The default is this binary.
	Init string

	// Bare stops the boot after its first stage, before the guest has touched a drive.
	Bare bool
	// These are as in wire.SetupRequest.
	Hostname, MachineID        string
	Scratch, Volatile, Systemd bool
	wire.Mounts

	// Restored, if set, is called once Spec.Restore is loaded, before the guest runs.
	Restored    func() error
	BootTimeout time.Duration
	Watch       *stopwatch.Watch
}

// Machine is a running VM with a connection to its init.
type Machine struct {
	vm.VM
	session *wire.Session
	console *tail
	live    liveness
}

// Boot starts a machine, from its kernel or from c.Restore. If that fails,
// nothing is left running and the error carries the end of the console.
func Boot(ctx context.Context, driver vm.Driver, c Config) (*Machine, error) {
	timeout := cmp.Or(c.BootTimeout, DefaultBootTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer within %v", timeout))
	defer cancel()
	for {
		attempt, abort := context.WithCancelCause(ctx)
		m, err := boot(attempt, driver, c, timerWatch{attempt, abort, &tail{next: c.Console}})
		abort(nil)
		if err == nil || c.Restore != "" || !errors.Is(context.Cause(attempt), errNoTimer) {
			return m, err
		}
	}
}

func boot(ctx context.Context, driver vm.Driver, c Config, console timerWatch) (*Machine, error) {
	m := &Machine{console: console.tail}
	c.Console = console
	err := m.start(ctx, driver, c)
	if err == nil && !c.Bare {
		err = m.setUp(ctx, c)
	}
	if c.Systemd && m.session != nil && errors.Is(err, wire.ErrLost) {
		_ = m.session.Close()
		if m.session, err = wire.Dial(ctx, m.Dial); err == nil {
			err = m.setUp(ctx, c)
		}
	}
	if err != nil {
		if m.VM != nil {
			m.Kill()
		}
		err = hint.WithDetail(fmt.Errorf("the guest did not boot: %w", err), m.console.String())
		return nil, hint.With(err, "%s", cmp.Or(hint.Of(err), "run `sandbox doctor`"))
	}
	if c.AllModules != "" && !c.Bare {
		go kmod.Serve(context.WithoutCancel(ctx), m.Open, c.AllModules)
	}
	return m, nil
}

func (m *Machine) start(ctx context.Context, driver vm.Driver, c Config) (err error) {
	if c.Restore == "" {
		if c.Initrd, err = NewInitrd(cmp.Or(c.Init, "/proc/self/exe"), c.Modules); err != nil {
			return err
		}
		defer c.Initrd.Close()
		// The VMM keeps the file open, so truncate it to free its memory.
		defer func() { _ = c.Initrd.Truncate(0) }()
		c.Watch.Lap("pack the initramfs")
	}
	if m.VM, err = driver.Start(ctx, c.Spec); err != nil {
		return err
	}
	if c.Restored != nil {
		err = c.Restored()
	}
	if err == nil && c.Restore != "" {
		err = m.Resume(ctx)
	}
	if err != nil {
		return err
	}
	c.Watch.Lap("start the VMM")
	m.session, err = wire.Dial(ctx, m.Dial)
	c.Watch.Lap("wait for the guest")
	return err
}

func (m *Machine) setUp(ctx context.Context, c Config) error {
	entropy := make([]byte, 32)
	_, _ = rand.Read(entropy)
	_, noModules := os.Stat(c.AllModules)
	_, err := wire.Setup.Call(ctx, m.Open, wire.SetupRequest{
		Hostname: c.Hostname, MachineID: c.MachineID, Now: time.Now().UnixNano(), Entropy: entropy, Modules: noModules == nil,
		Layers: len(c.Layers) - len(c.ReadOnly), Scratch: c.Scratch, Volatile: c.Volatile, Systemd: c.Systemd, Mounts: c.Mounts,
	})
	c.Watch.Lap("set up the guest")
	return err
}

// Open returns a new stream to init. It is a wire.Opener.
func (m *Machine) Open(ctx context.Context) (net.Conn, error) { return m.session.Open(ctx) }

// Lost is closed when init can no longer be reached.
func (m *Machine) Lost() <-chan struct{} { return m.session.Done() }

// Kill stops the VM at once, without a shutdown.
func (m *Machine) Kill() {
	m.VM.Kill()
	if m.session != nil {
		_ = m.session.Close()
	}
}

// Shutdown ends the guest's processes, flushes its disk and stops the VM. The
// VM is gone even if it fails.
func (m *Machine) Shutdown(ctx context.Context) error {
	defer m.Kill()
	_, err := wire.Shutdown.Call(ctx, m.Open, wire.None{})
	return err
}

// Script runs a shell script as root, and fails with the end of its output.
func (m *Machine) Script(ctx context.Context, script string, stdout io.Writer) error {
	output := &tail{}
	if stdout == nil {
		stdout = output
	}
	cmd := wire.Command{Args: []string{"/bin/sh", "-ec", script}, User: "0", Dir: "/"}
	exit, err := wire.Run(ctx, m.Open, cmd, wire.Streams{Stdout: stdout, Stderr: output})
	switch {
	case errors.Is(err, wire.ErrLost):
		// The console's last lines may still be on their way.
		select {
		case <-m.Done():
		case <-time.After(5 * time.Second):
		}
		return hint.WithDetail(vm.ErrExited, m.console.String())
	case err != nil:
		return err
	case exit.Status != 0:
		return hint.WithDetail(fmt.Errorf("a script failed with status %d", exit.Status), output.String()+exit.Problem)
	}
	return nil
}
