package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/machine"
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

// awakeService reports whether the guest gives a sign of life within the time given.
var awakeService = wire.Service[awakeRequest, bool]{Name: "awake"}

type awakeRequest struct {
	Limit time.Duration `json:"limit"`
	// Now answers at once for a VMM that a signal has stopped, though that may pass.
	Now bool `json:"now,omitempty"`
}

// silenceLimit is how long a guest or its supervisor may give no sign of life
// before calls to it fail: 30 s, or more on a host that is known to be slow.
func silenceLimit() time.Duration {
	timeout, _ := bootTimeout()
	return max(timeout, machine.DefaultBootTimeout) / 4
}

func (d dir) errFrozen(why string) error {
	name := filepath.Base(string(d))
	return hint.With(fmt.Errorf("%s %w: %s", name, wire.ErrFrozen, why), "let it run on, or stop it with `sandbox down %s`", name)
}

const whyFrozen = "its VMM is stopped, or its guest hangs"

func (s *supervisor) offerAwake(services wire.Mux) {
	awakeService.Handle(services, func(_ *wire.Stream, req awakeRequest) (bool, error) {
		return (!req.Now || !s.machine.IsFrozen(req.Limit)) && s.machine.Answers(req.Limit), nil
	})
}

// checkAwake refuses work for a guest that is already known not to run.
func (s *supervisor) checkAwake() error {
	if s.machine.IsFrozen(silenceLimit()) {
		return s.dir.errFrozen(whyFrozen)
	}
	return nil
}

// killIfFrozen keeps a stop from waiting for a guest that gives no sign of life.
// It returns a function that ends the watch, and reports whether it has killed.
func (s *supervisor) killIfFrozen() (end func() bool) {
	s.machine.Continue()
	ctx, cancel := context.WithCancel(context.Background())
	var killed atomic.Bool
	go func() {
		for sleep(ctx, firstCheck) {
			if !s.machine.Answers(silenceLimit()) {
				killed.Store(true)
				s.machine.Kill()
			}
		}
	}()
	return func() bool { cancel(); return killed.Load() }
}

// sleep reports whether ctx has lasted for d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// openGuest is the wire.Opener for the calls that a supervisor passes on.
func (s *supervisor) openGuest(ctx context.Context) (net.Conn, error) {
	if err := s.checkAwake(); err != nil {
		return nil, err
	}
	return s.machine.Open(ctx)
}

// isFrozen asks a supervisor that answers. One of an earlier release cannot tell.
func (d dir) isFrozen(ctx context.Context, req awakeRequest) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*req.Limit)
	defer cancel()
	isAwake, err := awakeService.Call(ctx, d.dialSupervisor, req)
	return err == nil && !isAwake
}

// watchFrozen calls giveUp once the sandbox has given no sign of life for limit,
// unless stop is called first.
func (d dir) watchFrozen(limit time.Duration, giveUp func(error)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	timer := time.AfterFunc(firstCheck, func() {
		for ctx.Err() == nil {
			switch state, _ := d.probeFor(ctx, limit); {
			case ctx.Err() != nil:
			case state == Unresponsive:
				giveUp(d.errFrozen(fmt.Sprintf("its supervisor gave no answer within %v", limit)))
				return
			case state == Running && d.isFrozen(ctx, awakeRequest{Limit: limit}):
				giveUp(d.errFrozen(fmt.Sprintf("its guest gave no sign of life within %v", limit)))
				return
			}
			sleep(ctx, min(checkInterval, limit/3))
		}
	})
	return func() { timer.Stop(); cancel() }
}

// GiveUpIfFrozen returns a context that ends, with wire.ErrFrozen, once the
// sandbox has given no sign of life for a command's timeout. A sandbox that
// works may take longer than that to start, or to receive the project.
func (m *Manager) GiveUpIfFrozen(ctx context.Context, name string, timeout time.Duration) (_ context.Context, stop func()) {
	if timeout == 0 || timeout >= silenceLimit() {
		return ctx, func() {} // every call has that limit
	}
	ctx, cancel := context.WithCancelCause(ctx)
	return ctx, m.dir(name).watchFrozen(max(timeout, leastSilence), cancel)
}

// watchedConn is a connection to a supervisor that fails if the sandbox freezes.
type watchedConn struct {
	net.Conn
	dir    dir
	frozen context.Context // its cause is why the connection was closed
	stop   func()
}

func (d dir) watch(conn net.Conn) net.Conn {
	frozen, cancel := context.WithCancelCause(context.Background())
	return watchedConn{conn, d, frozen, d.watchFrozen(silenceLimit(), func(err error) {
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
	if errors.Is(err, syscall.EPIPE) && c.dir.isFrozen(c.frozen, awakeRequest{Limit: silenceLimit(), Now: true}) {
		return n, c.dir.errFrozen(whyFrozen)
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
