package sandbox

import (
	"context"

	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
)

// CopyAs is Fork for one copy that does not start. It is suspended if the sandbox has RAM, and else stopped.
// Down leaves a snapshot as it is.
func (s *Sandbox) CopyAs(ctx context.Context, name string, isSnapshot bool) error {
	duplicate, err := s.m.Find(name)
	if err != nil {
		return err
	}
	return s.withDraft(ctx, "", func(r state.Record) error {
		lock, err := duplicate.lock(ctx)
		if err != nil {
			return err
		}
		defer lock.Release()
		if err := duplicate.checkFree(); err != nil {
			return err
		}
		return duplicate.dir.Create(r.CopyNamed(name), func(staging state.Dir, r state.Record) (state.Record, error) {
			r.IsSnapshot = isSnapshot
			return r, staging.FillFromDraft(s.dir, true)
		})
	})
}

// Settings returns those of the latest boot. Unlike Status, it asks no supervisor.
func (s *Sandbox) Settings() (spec.Resolved, error) {
	r, err := s.read()
	return r.Settings, err
}
