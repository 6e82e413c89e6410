package sandbox

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/wire"
)

// busyShare is how much of one CPU the guest's processes may use and count as idle.
const busyShare = 0.02

// activity is whatever keeps a sandbox from being idle.
type activity struct {
	mu   sync.Mutex
	open int
	last time.Time
}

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

// count makes the connections that open returns count as activity.
func (a *activity) count(open wire.Opener) wire.Opener {
	return func(ctx context.Context) (net.Conn, error) {
		a.add(1)
		conn, err := open(ctx)
		if err != nil {
			a.add(-1)
			return nil, err
		}
		return countedConn{conn, sync.OnceFunc(func() { a.add(-1) })}, nil
	}
}

type countedConn struct {
	net.Conn
	done func()
}

func (c countedConn) Close() error {
	c.done()
	return c.Conn.Close()
}

// suspendWhenIdle runs until ctx ends. It takes changes of the setting from changed.
func (s *supervisor) suspendWhenIdle(ctx context.Context, changed <-chan int) {
	s.activity.add(0)
	var used time.Duration
	for seconds := s.record.Settings.Idle; ; {
		limit := time.Duration(seconds) * time.Second
		interval := min(limit/2, 30*time.Second)
		var check <-chan time.Time
		if seconds > 0 {
			check = time.After(interval)
		}
		select {
		case <-ctx.Done():
			return
		case seconds = <-changed:
			s.activity.add(0)
			continue
		case <-check:
		}
		before := used
		asking, cancel := context.WithTimeout(ctx, probePatience)
		var err error
		if used, err = wire.Load.Call(asking, s.machine.Open, wire.None{}); err != nil || float64(used-before) > busyShare*float64(interval) {
			s.activity.add(0)
		}
		cancel()
		if !s.activity.idleFor(limit) {
			continue
		}
		if err := s.suspendIdle(ctx, limit); err != nil {
			s.log.Print("could not suspend: ", err)
			s.activity.add(0)
		}
	}
}

// suspendIdle gives way to any command that has begun.
func (s *supervisor) suspendIdle(ctx context.Context, limit time.Duration) error {
	f, err := flock.Try(filepath.Join(filepath.Dir(string(s.dir)), lockPrefix+s.record.Name), flock.Exclusive)
	if errors.Is(err, flock.ErrHeld) {
		return nil
	}
	if err != nil {
		return err
	}
	defer nameLock{f}.release()
	return s.suspend(ctx, func() bool {
		// A command that has just connected gets a moment to say what it wants.
		time.Sleep(500 * time.Millisecond)
		return s.activity.idleFor(limit)
	})
}

// awaitQuiet lets a template finish what follows a start, which each of its copies would otherwise do.
func awaitQuiet(ctx context.Context, guest wire.Opener) error {
	const interval, tries = 500 * time.Millisecond, 40
	var before time.Duration
	for range tries {
		used, err := wire.Load.Call(ctx, guest, wire.None{})
		if err != nil || float64(used-before) <= busyShare*float64(interval) {
			return err
		}
		before = used
		time.Sleep(interval)
	}
	return nil
}
