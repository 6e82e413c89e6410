package supervisor

import (
	"context"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/stopwatch"
	"github.com/sandbox/sandbox/internal/wire"
)

// feature is one thing that a supervisor does for its guest. To add one, write a
// type that embeds base in a file of its own, and list it in features.
type feature interface {
	// Start runs once the guest has booted, and offers the feature's calls in services.
	// ctx ends with the boot's timeout; work in the background goes by supervisor.life.
	// An error fails the boot.
	Start(ctx context.Context, live control.Live, services wire.Mux) error
	// Apply puts a change in force on the host. It must not wait for the guest.
	Apply(ctx context.Context, live control.Live) error
	// TellGuest follows Apply. The change holds whether or not the guest listens.
	TellGuest(ctx context.Context, live control.Live) error
	// BeforeCheckpoint precedes a snapshot, a fork and a suspend.
	BeforeCheckpoint(ctx context.Context)
	// BeforeSuspend follows it, and runs while the guest still does.
	BeforeSuspend(ctx context.Context)
	// BeforeStop does too, and notes in reply what it has saved.
	BeforeStop(req control.StopRequest, reply *control.StopReply)
	// Close runs once the VM has ended, and says what could not be saved.
	Close() (unsaved []string)
}

// features returns them in the order in which they start.
func features(b base) []feature {
	return []feature{
		&liveFolders{base: b}, // first, since any write in the guest could wait for a folder
		&network{base: b},
		&toolBroker{base: b},
		&memorySync{base: b},
		&workspaceWatch{base: b},
		&workspaceStandby{base: b},
		&agentWatch{base: b},
		&desktopViewer{base: b},
		&relays{base: b},
		&idleTimer{base: b},
	}
}

// base gives a feature its supervisor, and hooks that do nothing.
type base struct {
	s *supervisor
	// watch times the steps of Start, for --verbose.
	watch *stopwatch.Watch
}

func (base) Apply(context.Context, control.Live) error          { return nil }
func (base) TellGuest(context.Context, control.Live) error      { return nil }
func (base) BeforeCheckpoint(context.Context)                   {}
func (base) BeforeSuspend(context.Context)                      {}
func (base) BeforeStop(control.StopRequest, *control.StopReply) {}
func (base) Close() []string                                    { return nil }
