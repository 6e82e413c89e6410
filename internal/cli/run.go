package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace"
)

// resultOptions say what to keep of a throwaway.
type resultOptions struct {
	apply bool
	out   []string
}

func (o *resultOptions) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&o.apply, "apply", false, "if the command succeeds, bring its changes into the project")
	cmd.Flags().StringArrayVar(&o.out, "out", nil, "copy `PATH` back, even if git ignores it or the command fails")
	completeFlags(cmd, completeFiles, "out")
}

// resolve finds mistakes before the command has run for nothing.
func (o *resultOptions) resolve(project string) (err error) {
	if o.apply && project == "" {
		return hint.With(usagef("--apply needs a project"), "run `sandbox init` here, or name what you want with --out")
	}
	if o.out, err = inProject(cmp.Or(project, currentDir()), o.out); slices.Contains(o.out, ".") {
		return hint.With(usagef("--out cannot be the whole project"), "use --apply, which keeps your own changes")
	}
	return err
}

// runInProject runs the command in a throwaway, and saves what was asked for.
func (a *app) runInProject(ctx context.Context, m *sandbox.Manager, box *sandbox.Throwaway, up sandbox.UpOptions, command wire.Command, keep resultOptions) error {
	w, err := a.enterProject(ctx, m, box.Name(), up, &command)
	if err != nil {
		return err
	}
	status := a.attach(ctx, m, box.Open, command)
	a.watch.Lap("run the command")
	if _, ended := errors.AsType[exitError](status); status != nil && !ended {
		return status
	}
	if ctx.Err() != nil {
		if !keep.apply && (w != nil || len(keep.out) > 0) {
			a.ui.Notef("Interrupted, so nothing is brought back.")
		}
		return status
	}
	ctx, cancel := withPatience(ctx, command)
	defer cancel()
	failed := false
	report := func(err error) {
		if err != nil {
			a.ui.Error(err)
			failed = true
		}
	}
	if len(keep.out) > 0 {
		done, err := box.Output(ctx, currentDir(), keep.out, up)
		done.Backup = "" // to replace the last output is what was asked for
		done.Files = slices.DeleteFunc(done.Files, func(f workspace.Outcome) bool { return f.Result == workspace.Added || f.Result == workspace.Modified })
		report(a.reportApplied(box.Name(), done, err))
	}
	if w != nil && keep.apply && status == nil {
		report(a.applyOrKeep(ctx, m, w))
	} else if w != nil && (!keep.apply || !wasInterrupted(ctx, status)) {
		a.noteDiscarded(ctx, w, keep)
	}
	a.watch.Lap("look for changes")
	if failed {
		return cmp.Or[error](status, exitError(exitSandbox))
	}
	return status
}

// reportApplied is for a run, whose stdout is the command's.
func (a *app) reportApplied(name string, done workspace.Applied, err error) error {
	for _, row := range appliedRows(done) {
		a.ui.Notef("%-8s  %s", row[0].Text, row[1].Text)
	}
	if len(done.Reverted) > 0 {
		a.ui.Warnf("left out the command's removal of your work from %s, which may be git's doing", sandbox.Some(done.Reverted))
		done.Reverted = nil
	}
	return a.judgeApplied(name, done, err)
}

func (a *app) noteDiscarded(ctx context.Context, w *workspace.Workspace, keep resultOptions) {
	work, err := w.Unapplied(ctx)
	isOut := func(name string) bool {
		return slices.ContainsFunc(keep.out, func(out string) bool { return strings.HasPrefix(name+"/", out+"/") })
	}
	work.Changes = slices.DeleteFunc(work.Changes, func(c workspace.Change) bool { return isOut(c.Path) })
	work.Refused = slices.DeleteFunc(work.Refused, isOut)
	switch {
	case err != nil:
		a.ui.Warnf("any changes to the project are discarded, and cannot be listed: %v", err)
	case work.IsEmpty():
	case keep.apply:
		a.ui.Notef("Discarded %s, since the command failed.", describeWork(work))
	default:
		a.ui.Notef("Discarded %s; --apply would keep them.", describeWork(work))
	}
}

// applyOrKeep does not let work go with a throwaway only because it could not be applied.
func (a *app) applyOrKeep(ctx context.Context, m *sandbox.Manager, w *workspace.Workspace) error {
	done, err := w.Apply(ctx, nil)
	isWhole := err == nil && !slices.ContainsFunc(done.Files, func(f workspace.Outcome) bool { return f.Result == workspace.Busy })
	left := workspace.Work{Refused: done.Refused, Stashed: done.Stashed, WorkTrees: done.WorkTrees}
	if err = a.reportApplied(w.Name, done, err); isWhole && left.IsEmpty() {
		return err
	}
	if err == nil {
		err = fmt.Errorf("--apply does not take %s", describeWork(left))
	}
	return keepThrowaway(m, w.Name, err, isWhole)
}
