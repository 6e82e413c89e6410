package cli

import (
	"context"
	"errors"
	"time"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
)

// keepThrowaway keeps the throwaway called name as a stopped sandbox, and adds to
// err, which says why, how to get at its work. isWhole is whether apply has
// taken all that it can.
func keepThrowaway(m *sandbox.Manager, name string, err error, isWhole bool) error {
	kept, failure := m.KeepThrowaway(name)
	if failure != nil {
		return hint.With(errors.Join(err, failure), "with `sandbox exec` and `sandbox apply`, the work stays until it is applied")
	}
	if isWhole {
		return hint.With(err, "the work is kept in the sandbox %s: %s", kept, rescue(kept))
	}
	return hint.With(err, "the work is kept in a sandbox: put that right, then run `sandbox apply -n %s`", kept)
}

// wasInterrupted reports whether a command with this outcome was cut short, rather
// than having succeeded or failed. On a terminal, Ctrl-C reaches only the guest,
// and shows in the status.
func wasInterrupted(ctx context.Context, outcome error) bool {
	status, hasEnded := errors.AsType[exitError](outcome)
	return ctx.Err() != nil || outcome != nil && !hasEnded || status == exitTimeout || status > exitSignal && status <= exitSignal+lastSignal
}

const lastSignal = 64

// lookPatience bounds the search for work in a throwaway that was interrupted. After that it is kept.
const lookPatience = 10 * time.Second

// closeThrowaway ends a `sandbox run` whose command has had the given outcome, and returns its final one.
func (a *app) closeThrowaway(ctx context.Context, box *sandbox.Throwaway, up sandbox.UpOptions, results resultOptions, outcome error) error {
	// What was done before a Ctrl-C counts too, though another stops the waiting.
	saving, stop := cancelOnSignal(context.WithoutCancel(ctx))
	defer stop()
	isInterrupted := wasInterrupted(ctx, outcome)
	if !isInterrupted {
		box.Finish()
	} else if results.apply && len(results.out) == 0 && !isFrozen(ctx) {
		looking, cancel := context.WithTimeout(saving, lookPatience)
		box.FinishIfEmpty(looking, up)
		cancel()
	}
	if unsaved := box.Save(saving); unsaved != nil {
		if a.ui.Error(unsaved); outcome == nil { // the command's own failure comes first
			outcome = exitError(exitSandbox)
		}
	}
	defer a.watch.Lap("remove the sandbox")
	switch kept, err := box.End(); {
	case err != nil:
		a.ui.Warnf("could not remove the sandbox: %v", err)
	case kept != "" && isInterrupted:
		a.ui.Notef("Interrupted, so the work is kept in the sandbox %s: take it with `sandbox apply -n %[1]s`, or drop it with `sandbox rm -f %[1]s`.", kept)
	}
	return outcome
}
