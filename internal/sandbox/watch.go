package sandbox

import (
	"cmp"
	"context"

	"github.com/sandbox/sandbox/internal/boot"
	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace"
)

// SyncWatched is the sync before a command, as a round of watch. It is the supervisor.SyncWatched of the sandbox in d.
func SyncWatched(ctx context.Context, host boot.Host, d state.Dir, guest wire.Opener, watch *workspace.Watch) (workspace.Synced, error) {
	m := &Manager{Caller{Env: host.Env, Report: host.Report}, host.Home, host.Cache}
	s := m.at(d)
	s.keepsWork = true // only the command that made a throwaway knows otherwise
	_, w, err := s.workspaceToSync()
	if w == nil {
		return workspace.Synced{}, cmp.Or(err, workspace.ErrNoCopy)
	}
	w.Guest = guest
	synced, err := w.SyncWatched(ctx, watch)
	s.warnOfSync(synced, err)
	return synced, err
}

// retryWatch follows a command's sync, which may have made the first copy or come with trust.
func (s *Sandbox) retryWatch(ctx context.Context, r state.Record) {
	if r.Settings.Sync == spec.SyncWatch {
		_, _ = control.RetryWatch.Call(ctx, s.dial, wire.None{}) // the command's own call reports a lost supervisor
	}
}
