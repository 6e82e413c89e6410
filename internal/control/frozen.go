package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/wire"
)

// A call that lasts is checked on after firstCheck, and then every checkInterval.
// So a quick command never pays for a check.
const (
	firstCheck    = time.Second
	checkInterval = 10 * time.Second
	// leastSilence is what a guest gets even under a shorter --timeout.
	leastSilence = 3 * time.Second
)

// SilenceLimit returns how long a guest or its supervisor may give no sign of life:
// 30 s, or more on a host whose boot timeout says that it is slow.
func SilenceLimit(bootTimeout time.Duration) time.Duration {
	return max(bootTimeout, machine.DefaultBootTimeout) / 4
}

// ErrFrozen is the error for a sandbox whose guest is known not to run.
func ErrFrozen(d state.Dir) error { return errFrozen(d, "its VMM is stopped, or its guest hangs") }

func errFrozen(d state.Dir, why string) error {
	return hint.With(fmt.Errorf("%s %w: %s", d.Name(), wire.ErrFrozen, why), "let it run on, or stop it with `sandbox down %s`", d.Name())
}

// IsFrozen asks a supervisor that answers whether its guest runs. One of an earlier release cannot tell.
func (c Client) IsFrozen(ctx context.Context, req AwakeRequest) bool {
	return errors.Is(c.checkAwake(ctx, req), wire.ErrFrozen)
}

// checkAwake returns ErrFrozen, or why the supervisor could not be asked.
func (c Client) checkAwake(ctx context.Context, req AwakeRequest) error {
	ctx, cancel := context.WithTimeout(ctx, 2*req.Limit)
	defer cancel()
	isAwake, err := Awake.Call(ctx, c.dialUnwatched, req)
	if err == nil && !isAwake {
		return ErrFrozen(c.Dir)
	}
	return err
}

// watchFrozen calls giveUp once the sandbox has given no sign of life for limit,
// unless stop is called first.
func (c Client) watchFrozen(limit time.Duration, giveUp func(error)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	timer := time.AfterFunc(firstCheck, func() {
		for ctx.Err() == nil {
			switch now, _ := c.probeFor(ctx, limit); {
			case ctx.Err() != nil:
			case now == Unresponsive:
				giveUp(errFrozen(c.Dir, fmt.Sprintf("its supervisor gave no answer within %v", limit)))
				return
			case now == Running && c.IsFrozen(ctx, AwakeRequest{Limit: limit}):
				giveUp(errFrozen(c.Dir, fmt.Sprintf("its guest gave no sign of life within %v", limit)))
				return
			}
			select {
			case <-ctx.Done():
			case <-time.After(min(checkInterval, limit/3)):
			}
		}
	})
	return func() { timer.Stop(); cancel() }
}

// TimeOutIfFrozen calls do, and cuts it short with errcode.Timeout once the sandbox
// has given no sign of life for a command's timeout. A sandbox that works may
// take longer than that to start, or to receive the project.
func (c Client) TimeOutIfFrozen(ctx context.Context, timeout time.Duration, do func(context.Context) error) error {
	if timeout == 0 || timeout >= c.Silence {
		return do(ctx) // every call has that limit
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer c.watchFrozen(max(timeout, leastSilence), cancel)()
	err := do(ctx)
	if err != nil && errors.Is(context.Cause(ctx), wire.ErrFrozen) {
		return errcode.Timeout.Wrap(context.Cause(ctx))
	}
	return err
}

// watchedConn is a connection to a supervisor that fails if the sandbox freezes.
type watchedConn struct {
	net.Conn
	client Client
	frozen context.Context // its cause is why the connection was closed
	stop   func()
}

func (c Client) watch(conn net.Conn) net.Conn {
	frozen, cancel := context.WithCancelCause(context.Background())
	return watchedConn{conn, c, frozen, c.watchFrozen(c.Silence, func(err error) {
		cancel(err)
		_ = conn.Close()
	})}
}

func (c watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil {
		err = cmp.Or(context.Cause(c.frozen), err)
	}
	return n, err
}

func (c watchedConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	// A caller that writes first never reads why the supervisor has refused it.
	if errors.Is(err, syscall.EPIPE) {
		err = cmp.Or(c.client.checkAwake(c.frozen, AwakeRequest{Limit: c.client.Silence, Now: true}), err)
	}
	if err != nil {
		err = cmp.Or(context.Cause(c.frozen), err)
	}
	return n, err
}

func (c watchedConn) Close() error {
	c.stop()
	return c.Conn.Close()
}
