package workspace

import (
	"context"
	"net"
	"time"

	"github.com/sandbox/sandbox/internal/wire"
)

// standbyDelay lets the guest's watchers react to a push before a process starts for the next.
const standbyDelay = 200 * time.Millisecond

// standby keeps a process ready in the guest for the next push of a Watch.
type standby struct {
	// wanted has the way to the guest while a process is to be started.
	wanted chan wire.Opener
	ready  chan net.Conn
}

func newStandby() standby { return standby{make(chan wire.Opener, 1), make(chan net.Conn)} }

// keep starts a process whenever one is wanted, until ctx ends.
func (s standby) keep(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case guest := <-s.wanted:
			select {
			case <-ctx.Done():
				return
			case <-time.After(standbyDelay):
			}
			conn, err := wire.OpenStandBy(ctx, guest)
			if err != nil {
				continue // the push starts its own
			}
			select {
			case s.ready <- conn:
			case <-ctx.Done():
				_ = conn.Close()
			}
		}
	}
}

func (s standby) wish(guest wire.Opener) {
	select {
	case s.wanted <- guest:
	default:
	}
}

// opener returns a way to the process that is ready, or else guest.
func (s standby) opener(guest wire.Opener) wire.Opener {
	return func(ctx context.Context) (net.Conn, error) {
		select {
		case conn := <-s.ready:
			return conn, nil
		default:
			return guest(ctx)
		}
	}
}
