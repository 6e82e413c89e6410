package sandbox

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/undo"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace"
)

// lastSignal is the highest number that a signal can have.
const lastSignal = 64

// RunResult is what came of a throwaway's command.
type RunResult struct {
	Exit wire.Exit
	// Output and Applied are what RunOptions.Out and Apply have brought back.
	Output, Applied workspace.Applied
	// Discarded is the work that goes with the throwaway.
	Discarded workspace.Work
	// Failures say what could not be brought back.
	Failures []error
}

// Run has execute run the throwaway's one command, and then brings back what was
// asked for. Its error means that the command has not run to an end.
func (t *Throwaway) Run(ctx context.Context, cmd wire.Command, execute func(context.Context, *Process) (wire.Exit, error)) (result RunResult, err error) {
	s := t.sandbox
	defer func() {
		// On a terminal, Ctrl-C reaches only the guest, and shows in the status.
		t.isInterrupted, t.isFrozen = ctx.Err() != nil || err != nil || wasCutShort(result.Exit), errors.Is(err, wire.ErrFrozen)
	}()
	p, err := s.Command(ctx, cmd, CommandOptions{InWorkDir: true})
	if err == nil && !t.opts.Up.NoInstall {
		err = s.installIfStale(ctx)
	}
	if err != nil {
		return result, err
	}
	// There is no work to keep before the command starts.
	if t.opts.Apply {
		if err := s.dir.MarkUnfinished(); err != nil {
			return result, err
		}
	}
	result.Exit, err = execute(ctx, p)
	s.m.Watch.Lap("run the command")
	if ctx.Err() != nil && !t.opts.Apply && (p.workspace != nil || len(t.opts.Out) > 0) {
		s.m.Report.Notef("Interrupted, so nothing is brought back.")
	}
	// A command that ends well on a signal has not succeeded, if what was asked for stays behind.
	if err == nil && result.Exit.Status == 0 && (t.opts.Apply || len(t.opts.Out) > 0) {
		err = context.Cause(ctx)
	}
	if err != nil || ctx.Err() != nil {
		return result, err
	}
	defer s.m.Watch.Lap("look for changes")
	failure := s.client().TimeOutIfFrozen(ctx, cmd.Timeout, func(ctx context.Context) error {
		ctx, cancel := boundCopy(ctx, cmd.Timeout)
		defer cancel()
		t.bringBack(ctx, p.workspace, &result)
		return errors.Join(result.Failures...)
	})
	if errcode.Of(failure) == errcode.Timeout {
		return result, failure
	}
	return result, nil
}

func wasCutShort(exit wire.Exit) bool {
	return exit.Status == ExitTimeout || exit.Status > ExitSignal && exit.Status <= ExitSignal+lastSignal
}

// bringBack fills in result. w is nil without a project.
func (t *Throwaway) bringBack(ctx context.Context, w *workspace.Workspace, result *RunResult) {
	var outErr, applyErr error
	if len(t.opts.Out) > 0 {
		result.Output, outErr = t.output(ctx)
		outErr = cmp.Or(outErr, checkApplied(result.Output))
	}
	switch {
	case w == nil:
	case t.opts.Apply && result.Exit.Status == 0:
		result.Applied, applyErr = t.applyOrKeep(ctx, w)
	case !t.opts.Apply || !wasCutShort(result.Exit):
		result.Discarded = t.discarded(ctx, w)
	}
	result.Failures = slices.DeleteFunc([]error{outErr, applyErr}, func(err error) bool { return err == nil })
}

// output copies RunOptions.Out over the host's files. Without a project, the working directory stands in for one.
func (t *Throwaway) output(ctx context.Context) (workspace.Applied, error) {
	m, r := t.sandbox.m, t.record
	file, err := m.settingsFile(r.Project)
	if err != nil {
		return workspace.Applied{}, err
	}
	r.Project = cmp.Or(r.Project, m.Env.WorkDir)
	w := t.sandbox.workspace(r, file)
	if t.record.Project == "" {
		w.KeptOut = ""
		w.BeginUndo = func(_ undo.Kind, summary string) (*undo.Held, error) {
			about := undoRecord(r, undo.Out, summary)
			about.ProjectKey = ""
			return m.Home.Undo().Begin(about)
		}
	}
	w.Started, w.OutputRoom = t.started, int64(r.Settings.Disk)
	return w.Output(ctx, t.opts.Out)
}

func (t *Throwaway) discarded(ctx context.Context, w *workspace.Workspace) workspace.Work {
	work, err := w.Unapplied(ctx)
	if err != nil {
		t.sandbox.warnf("any changes to the project are discarded, and cannot be listed: %v", err)
		return workspace.Work{}
	}
	isOut := func(name string) bool {
		return slices.ContainsFunc(t.opts.Out, func(out string) bool { return spec.Within(name, out) })
	}
	work.Changes = slices.DeleteFunc(work.Changes, func(c workspace.Change) bool { return isOut(c.Path) })
	work.Refused = slices.DeleteFunc(work.Refused, isOut)
	return work
}

// applyOrKeep does not let work go with the throwaway only because it could not be applied.
func (t *Throwaway) applyOrKeep(ctx context.Context, w *workspace.Workspace) (workspace.Applied, error) {
	done, err := w.Apply(ctx, nil)
	if incomplete := checkBranches(done.Branches); incomplete != nil {
		t.sandbox.warnf("%v", incomplete)
	}
	tookAllItCan := err == nil && len(pathsWith(done, workspace.Busy)) == 0
	left := workspace.Work{Refused: done.Refused, Stashed: done.Stashed, WorkTrees: done.WorkTrees}
	if err = cmp.Or(err, checkApplied(done)); tookAllItCan && left.IsEmpty() {
		return done, err
	}
	if err == nil {
		err = errcode.UnappliedWork.New("--apply does not take " + DescribeWork(left))
	}
	kept := t.sandbox.dir.Kept().Name()
	switch failure := t.sandbox.dir.MarkKeep(); {
	case failure != nil:
		return done, hint.With(errors.Join(err, failure), "with `sandbox exec` and `sandbox apply`, the work stays until it is applied")
	case tookAllItCan:
		return done, hint.With(err, "the work is kept in the sandbox %s: %s", kept, rescueHint(kept))
	default:
		return done, hint.With(err, "the work is kept in a sandbox: put that right, then run `sandbox apply -n %s`", kept)
	}
}
