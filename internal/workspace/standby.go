package workspace

import (
	"context"
	"time"

	"github.com/sandbox/sandbox/internal/wire"
)

// standbyDelay lets the guest's watchers react to a push before a process starts for the next.
const standbyDelay = 200 * time.Millisecond

// standby keeps a process ready in the guest for the next push of a Watch. It has the way to the
// guest while one is to be started.
type standby chan wire.Opener

// keep has a process started whenever one is wanted, until ctx ends.
func (s standby) keep(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case guest := <-s:
			select {
			case <-ctx.Done():
				return
			case <-time.After(standbyDelay):
			}
			_, _ = wire.StandBy.Call(ctx, guest, wire.StandByRequest{Workspace: 1}) // or else the push starts its own
		}
	}
}

func (s standby) wish(guest wire.Opener) {
	select {
	case s <- guest:
	default:
	}
}
