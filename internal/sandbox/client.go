package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/unixsock"
	"github.com/sandbox/sandbox/internal/wire"
)

// State is whether a sandbox runs.
type State string

// The states of a sandbox.
const (
	Running   State = "running"
	Stopped   State = "stopped"
	Suspended State = "suspended"
	// Unresponsive is a supervisor that is there but does not answer.
	Unresponsive State = "unresponsive"
	// Frozen is a supervisor whose VMM is stopped, or whose guest gives no sign of life.
	// Only Status tells it from Running.
	Frozen State = "frozen"
	// Unreadable is a sandbox whose record is damaged, or of a later release.
	Unreadable State = "unreadable"
)

const (
	// probePatience is long for a process that only has to say that it is there.
	probePatience = 5 * time.Second
	// killPatience is longer, since a supervisor on a host that is swapping is
	// not to be killed with its guest's unwritten data.
	killPatience = 20 * time.Second
)

// dial connects to the supervisor, for a call that fails if the sandbox freezes. It is a wire.Opener.
func (d dir) dial(ctx context.Context) (net.Conn, error) {
	conn, err := d.dialSupervisor(ctx)
	if err != nil {
		return nil, err
	}
	return d.watch(conn), nil
}

// dialSupervisor is dial for a call that has a limit of its own.
func (d dir) dialSupervisor(ctx context.Context) (net.Conn, error) {
	return unixsock.Dial(ctx, d.socket())
}

func (d dir) probe(ctx context.Context) (State, process) { return d.probeFor(ctx, probePatience) }

func (d dir) probeFor(ctx context.Context, patience time.Duration) (State, process) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	switch p, err := statusService.Call(ctx, d.dialSupervisor, wire.None{}); {
	case err == nil:
		return Running, p
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ECONNREFUSED) && !errors.Is(err, wire.ErrLost):
		return Unresponsive, process{}
	case exists(d.live().ram()):
		return Suspended, process{}
	default:
		return Stopped, process{}
	}
}

// Connect returns the way to a sandbox's guest, and brings it up if need be.
func (m *Manager) Connect(ctx context.Context, t *Target, opts UpOptions) (wire.Opener, error) {
	conn, err := m.dir(t.Name).dial(ctx)
	if err != nil {
		opts.asIs = true
		if _, err := m.Up(ctx, t, opts); err != nil {
			return nil, err
		}
		return m.dir(t.Name).dial, nil
	}
	first := make(chan net.Conn, 1)
	first <- conn
	return func(ctx context.Context) (net.Conn, error) {
		select {
		case conn := <-first:
			return conn, nil
		default:
			return m.dir(t.Name).dial(ctx)
		}
	}, nil
}

// isRunning also covers a supervisor that is starting or stopping.
func (d dir) isRunning() bool {
	lock, err := flock.Try(d.runLock(), flock.Shared)
	if err == nil {
		_ = lock.Close()
	}
	return errors.Is(err, flock.ErrHeld)
}

func errUnresponsive(name string) error {
	return hint.With(fmt.Errorf("%s does not answer", name), "stop it with `sandbox down %s`", name)
}
