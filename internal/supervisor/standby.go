package supervisor

import (
	"context"
	"time"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/wire"
)

// standbyDelay keeps the helper's start out of the way of the sandbox's own, and of its first command's.
const standbyDelay = 2 * time.Second

// workspaceStandby is the feature that has a process ready for the first edit that is sent, in a guest
// that got none from its template. From then on the guest keeps one ready by itself.
type workspaceStandby struct{ base }

func (f *workspaceStandby) Start(_ context.Context, live control.Live, _ wire.Mux) error {
	if live.Record.Project != "" && !live.IsOffline {
		time.AfterFunc(standbyDelay, func() {
			_, _ = wire.StandBy.Call(f.s.life, f.s.machine.Open, wire.StandByRequest{Workspace: 1}) // or else that call starts its own
		})
	}
	return nil
}
