package cli

import (
	"context"
	"errors"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
)

// keepThrowaway keeps the throwaway called name as a stopped sandbox, and adds to
// err, which says why, how to get at its work. isWhole is whether apply has
// taken all that it can.
func (a *app) keepThrowaway(ctx context.Context, m *sandbox.Manager, name string, up sandbox.UpOptions, err error, isWhole bool) error {
	kept := "kept-" + name
	if failure := m.Fork(ctx, name, []string{kept}, sandbox.UpOptions{Load: up.Load}); failure != nil {
		return hint.With(errors.Join(err, failure), "with `sandbox exec` and `sandbox apply`, the work stays until it is applied")
	}
	_, _ = m.Down(ctx, kept, sandbox.Leave{NoPush: true}) // `sandbox ls` shows it either way
	if isWhole {
		return hint.With(err, "the work is kept in the sandbox %s: %s", kept, rescue(kept))
	}
	return hint.With(err, "the work is kept in a sandbox: put that right, then run `sandbox apply -n %s`", kept)
}
