package supervisor

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/boot"
	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/wire"
)

// activity is whatever keeps a sandbox from being idle.
type activity struct {
	mu   sync.Mutex
	open int
	last time.Time
}

// add changes the count of open calls and connections, and restarts the idle time.
func (a *activity) add(open int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.open, a.last = a.open+open, time.Now()
}

func (a *activity) idleFor(d time.Duration) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.open == 0 && time.Since(a.last) >= d
}

// count makes the connection that open returns count as activity until it is closed.
func (a *activity) count(open func() (net.Conn, error)) (net.Conn, error) {
	a.add(1)
	conn, err := open()
	if err != nil {
		a.add(-1)
		return nil, err
	}
	return countedConn{conn, sync.OnceFunc(func() { a.add(-1) })}, nil
}

type countedConn struct {
	net.Conn
	done func()
}

func (c countedConn) Close() error {
	c.done()
	return c.Conn.Close()
}

// idleTimer is the feature that suspends a sandbox which nobody uses.
type idleTimer struct {
	base
	seconds int
	stop    context.CancelFunc
}

func (t *idleTimer) Start(ctx context.Context, live control.Live, _ wire.Mux) error {
	t.stop = func() {}
	return t.Apply(ctx, live)
}

func (t *idleTimer) Apply(_ context.Context, live control.Live) error {
	if live.Record.Settings.Idle == t.seconds {
		return nil
	}
	t.stop()
	if t.seconds = live.Record.Settings.Idle; t.seconds > 0 {
		var ctx context.Context
		ctx, t.stop = context.WithCancel(t.s.life)
		go t.run(ctx, time.Duration(t.seconds)*time.Second)
	}
	return nil
}

func (t *idleTimer) run(ctx context.Context, limit time.Duration) {
	s, interval := t.s, min(limit/2, 30*time.Second)
	s.activity.add(0)
	for used := time.Duration(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
		before := used
		asking, cancel := context.WithTimeout(ctx, control.ProbeTimeout)
		var err error
		if used, err = wire.Load.Call(asking, s.machine.Open, wire.None{}); err != nil || float64(used-before) > boot.BusyShare*float64(interval) {
			s.activity.add(0)
		}
		if cancel(); !s.activity.idleFor(limit) {
			continue
		}
		if err := t.suspend(limit); err != nil {
			s.log.Print("could not suspend: ", err)
			s.activity.add(0)
		}
	}
}

// suspend gives way to any command that has begun.
func (t *idleTimer) suspend(limit time.Duration) error {
	lock, err := t.s.dir.TryLock()
	if errors.Is(err, flock.ErrHeld) {
		return nil
	}
	if err != nil {
		return err
	}
	defer lock.Release()
	return t.s.suspend(func() bool {
		// A command that has just connected gets a moment to say what it wants.
		time.Sleep(500 * time.Millisecond)
		return t.s.activity.idleFor(limit)
	})
}
