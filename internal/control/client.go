package control

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/ports"
	"github.com/sandbox/sandbox/internal/state"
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
	// Probe does not tell it from Running.
	Frozen State = "frozen"
	// Unreadable is a sandbox whose record is damaged, or of a later release.
	Unreadable State = "unreadable"
)

// IsDown reports whether the sandbox has no supervisor to call.
func (s State) IsDown() bool { return s == Stopped || s == Suspended }

const (
	// ProbeTimeout is long for a process that only has to say that it is there.
	ProbeTimeout = 5 * time.Second
	// killTimeout is longer, so that a supervisor on a host that is swapping is
	// not killed with its guest's unwritten data.
	killTimeout = 20 * time.Second
)

// Client calls the supervisor of one sandbox.
type Client struct {
	Dir state.Dir
	// Silence is how long the sandbox may give no sign of life before calls fail; see SilenceLimit.
	Silence time.Duration
}

// Dial connects to the supervisor, for a call that fails if the sandbox freezes. It is a wire.Opener.
func (c Client) Dial(ctx context.Context) (net.Conn, error) {
	conn, err := c.dialUnwatched(ctx)
	if err != nil {
		return nil, err
	}
	return c.watch(conn), nil
}

// dialUnwatched is Dial for a call that has a time limit of its own.
func (c Client) dialUnwatched(ctx context.Context) (net.Conn, error) {
	return unixsock.Dial(ctx, c.Dir.Socket())
}

// State is Probe without the processes.
func (c Client) State(ctx context.Context) State {
	now, _ := c.Probe(ctx)
	return now
}

// Probe finds out whether the sandbox runs. It does if its supervisor answers.
func (c Client) Probe(ctx context.Context) (State, Processes) { return c.probeFor(ctx, ProbeTimeout) }

func (c Client) probeFor(ctx context.Context, timeout time.Duration) (State, Processes) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch p, err := Status.Call(ctx, c.dialUnwatched, wire.None{}); {
	case err == nil:
		return Running, p
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ECONNREFUSED) && !errors.Is(err, wire.ErrLost):
		return Unresponsive, Processes{}
	case c.Dir.Live().HasRAM():
		return Suspended, Processes{}
	default:
		return Stopped, Processes{}
	}
}

// ErrUnresponsive is the error for a sandbox in that state.
func (c Client) ErrUnresponsive() error {
	return hint.With(errcode.Unresponsive.New(c.Dir.Name()+" does not answer"), "stop it with `sandbox down %s`", c.Dir.Name())
}

// Stop returns once nothing of the sandbox runs. It kills a supervisor that does
// not answer. The caller has the name lock.
func (c Client) Stop(ctx context.Context, req StopRequest) (reply StopReply, err error) {
	switch now, _ := c.probeFor(ctx, killTimeout); {
	case ctx.Err() != nil:
		return reply, context.Cause(ctx)
	case now == Running:
		if reply, err = Stop.Call(ctx, c.Dial, req); err != nil && ctx.Err() == nil {
			reply.Unclean = "its supervisor died"
		}
	case now == Unresponsive:
		if err := c.killSupervisor(ctx); err != nil {
			return reply, err
		}
		reply.Unclean = "its supervisor did not answer"
	}
	err = c.Dir.WaitStopped(ctx)
	var waiting ports.Publisher
	TakePorts(ctx, c.Dir, &waiting)
	_ = waiting.Set(nil)
	return reply, err
}

// TakePorts moves the ports of the sandbox's port waker, if it has one, to p. The waker then exits.
func TakePorts(ctx context.Context, d state.Dir, p *ports.Publisher) {
	conn, err := unixsock.Dial(ctx, d.WakerSocket())
	if err != nil {
		return
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(ProbeTimeout))
	_ = p.Take(conn.(*net.UnixConn)) // if that fails, the ports are opened afresh
}

// killSupervisor asks the kernel who is listening on the sandbox's socket now.
func (c Client) killSupervisor(ctx context.Context) error {
	conn, err := c.dialUnwatched(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	socket, err := conn.(*net.UnixConn).File()
	if err != nil {
		return err
	}
	defer socket.Close()
	peer, err := unix.GetsockoptUcred(int(socket.Fd()), unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return err
	}
	if peer.Pid <= 0 {
		return errors.New("the supervisor does not answer, and is in another PID namespace")
	}
	return syscall.Kill(int(peer.Pid), syscall.SIGKILL)
}
