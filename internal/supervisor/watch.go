package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/boot"
	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace"
)

// SyncWatched runs one round of watch for the sandbox in d, and gives its warnings to host.Report.
type SyncWatched func(ctx context.Context, host boot.Host, d state.Dir, guest wire.Opener, watch *workspace.Watch) (workspace.Synced, error)

// workspaceWatch is the feature that sends the project's changes as they happen.
type workspaceWatch struct {
	base
	running sync.WaitGroup

	mu    sync.Mutex
	watch *workspace.Watch // nil unless the setting asks for it
	stop  context.CancelFunc
}

func (f *workspaceWatch) Start(ctx context.Context, live control.Live, services wire.Mux) error {
	control.RetryWatch.Handle(services, func(*wire.Stream, wire.None) (wire.None, error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.watch != nil {
			f.watch.Retry()
		}
		return wire.None{}, nil
	})
	return f.Apply(ctx, live)
}

func (f *workspaceWatch) Apply(_ context.Context, live control.Live) error {
	// A sandbox that is offline runs only to show what it holds, which must not change.
	f.set(live.Record.Settings.Sync == spec.SyncWatch && live.Record.Project != "" && !live.IsOffline)
	return nil
}

// set starts or ends the watch. A round that it interrupts is repaired like a killed command's.
func (f *workspaceWatch) set(isWanted bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case isWanted && f.watch == nil:
		ctx, stop := context.WithCancel(f.s.life)
		watch := workspace.NewWatch()
		f.watch, f.stop = watch, stop
		f.running.Go(func() { f.run(ctx, watch) })
	case !isWanted && f.watch != nil:
		f.stop()
		f.watch = nil
	}
}

func (f *workspaceWatch) run(ctx context.Context, watch *workspace.Watch) {
	s := f.s
	var logged []string
	watch.Run(ctx, func(ctx context.Context) (workspace.Synced, error) {
		ctx, end := f.endIfFrozen(ctx)
		defer end()
		host, report := s.host, &roundReporter{logReporter: logReporter{s.log}}
		host.Report = report
		synced, err := s.actions.SyncWatched(ctx, host, s.dir, s.machine.Open, watch)
		if synced.Sent > 0 {
			s.activity.add(0)
		}
		if ctx.Err() != nil || errors.Is(err, workspace.ErrUnsettled) || errors.Is(err, wire.ErrLost) {
			return synced, err
		}
		if err != nil && !errors.Is(err, workspace.ErrNoCopy) {
			report.Warnf("your changes are not sent: %v", err)
		}
		for _, warning := range report.warnings {
			if !slices.Contains(logged, warning) {
				s.log.Print(warning)
			}
		}
		logged = report.warnings
		return synced, err
	})
}

// endIfFrozen returns the context of a round. Commands wait for a round's lock, and would otherwise never learn that the guest is frozen.
func (f *workspaceWatch) endIfFrozen(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, end := context.WithCancel(ctx)
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(time.Second):
			}
			if f.s.checkAwake() != nil || !f.s.machine.IsResponsive(f.s.silenceLimit()) {
				end()
			}
		}
	}()
	return ctx, end
}

// roundReporter collects the warnings of a round, so that those which last are logged once.
type roundReporter struct {
	logReporter
	warnings []string
}

func (r *roundReporter) Warnf(format string, args ...any) {
	r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
}

func (f *workspaceWatch) BeforeStop(control.StopRequest, *control.StopReply) { f.set(false) }

// Close waits for the last round, which could otherwise write a baseline after the sandbox counts as stopped.
func (f *workspaceWatch) Close() []string {
	f.set(false)
	f.running.Wait()
	return nil
}
