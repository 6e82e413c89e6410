package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace"
)

func newRunCmd(a *app) *cobra.Command {
	var exec execOptions
	var flags upFlags
	var opts sandbox.RunOptions
	cmd := &cobra.Command{
		Use:               "run [flags] -- COMMAND [ARG...]",
		Short:             "Run a command in a throwaway sandbox",
		Long:              "Run a command in a new sandbox, which is deleted when the command ends." + exitStatusHelp,
		Example:           "  sandbox run -- uname -a\n  sandbox run --ram 4G --timeout 5m -- python3 - < script.py",
		Args:              commandAfterDash(0),
		ValidArgsFunction: completeCommand(cobra.NoFileCompletions),
	}
	exec.addTo(cmd)
	flags.addTo(a, cmd)
	noPushFlag(cmd, &opts.NoPush)
	cmd.Flags().BoolVar(&opts.Apply, "apply", false, "if the command succeeds, bring its changes into the project")
	cmd.Flags().StringArrayVar(&opts.Out, "out", nil, "copy `PATH` back, even if git ignores it or the command fails")
	completeFlags(cmd, completeFiles, "out")
	cmd.Flags().StringVar(&opts.From, "from", "", "start as a copy of a sandbox or of its snapshot: `NAME[:SNAPSHOT]`")
	completeFlags(cmd, anyOf(a.sandboxCandidates), "from")
	cmd.SetFlagErrorFunc(suggestDash)
	return a.withManager(a.jsonFlag(cmd), func(ctx context.Context, m *sandbox.Manager, args []string) error {
		command, err := exec.command(a, args)
		if err != nil {
			return err
		}
		if opts.Up, err = flags.parse(a); err != nil {
			return err
		}
		defer a.reportTimes()
		return a.run(ctx, m, command, opts)
	})
}

func (a *app) run(ctx context.Context, m *sandbox.Manager, command wire.Command, opts sandbox.RunOptions) error {
	t, err := m.Throwaway(ctx, opts)
	if err != nil {
		return err
	}
	result, err := t.Run(ctx, command, a.attach)
	a.reportRun(t.Name(), result, opts)

	// What was done before a Ctrl-C is saved too, though another stops the waiting.
	saving, stop := cancelOnSignal(context.WithoutCancel(ctx))
	defer stop()
	closed, unsaved := t.Close(saving)
	if unsaved != nil {
		a.fail(unsaved)
	}
	if a.json.command.Kept = closed.Kept; closed.Kept != "" {
		asJSON(a, a.json.command)
	}
	if closed.Kept != "" && closed.IsInterrupted {
		a.ui.Notef("Interrupted, so the work is kept in the sandbox %s: take it with `sandbox apply -n %[1]s`, or drop it with `sandbox rm -f %[1]s`.", closed.Kept)
	}
	// The command's own failure comes first.
	if err = statusOf(result.Exit, err); err == nil && (unsaved != nil || len(result.Failures) > 0) {
		return exitError(exitSandbox)
	}
	return err
}

// reportRun writes to stderr, since a run's stdout is the command's.
func (a *app) reportRun(name string, result sandbox.RunResult, opts sandbox.RunOptions) {
	// To replace the last output is what was asked for.
	result.Output.Backup = ""
	result.Output.Files = slices.DeleteFunc(result.Output.Files, func(f workspace.Outcome) bool { return f.Result == workspace.Added || f.Result == workspace.Modified })
	for _, done := range []workspace.Applied{result.Output, result.Applied} {
		for _, row := range appliedRows(done) {
			a.ui.Notef("%-8s  %s", row[0].Text, row[1].Text)
		}
		if len(done.Reverted) > 0 {
			a.ui.Warnf("left out the command's removal of your work from %s, which may be git's doing", sandbox.Some(done.Reverted))
			done.Reverted = nil
		}
		a.noteApplied(name, done)
	}
	for _, failure := range result.Failures {
		a.fail(failure)
	}
	switch {
	case result.Discarded.IsEmpty():
	case opts.From != "":
		a.ui.Notef("Discarded %s in the copy of %s, which is unchanged itself.", sandbox.DescribeWork(result.Discarded), opts.From)
	case opts.Apply:
		a.ui.Notef("Discarded %s, since the command failed.", sandbox.DescribeWork(result.Discarded))
	default:
		a.ui.Notef("Discarded %s; --apply would keep them.", sandbox.DescribeWork(result.Discarded))
	}
}
