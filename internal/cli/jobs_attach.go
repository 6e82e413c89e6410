package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/signal"
	"syscall"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/termkeys"
	"github.com/sandbox/sandbox/internal/ui"
	"github.com/sandbox/sandbox/internal/wire"
)

const defaultDetachKeys = "ctrl-p,ctrl-q"

func newAttachCmd(a *app) *cobra.Command {
	var keys detachKeys
	cmd := &cobra.Command{
		Use:   "attach [JOB]",
		Short: "Connect this terminal to a job",
		Long: `Connect this terminal to a job, which is the running one if none is named.

Ctrl-P Ctrl-Q detaches, and so does closing the terminal; the job runs on. A job
without a terminal shows only its output, and Ctrl-C detaches from that.

The exit status is the job's, 0 after the detach keys, or 125 if sandbox itself
failed.`,
		GroupID:           groupJobs,
		Example:           "  sandbox exec -d -t -- top\n  sandbox attach\n  sandbox attach -n big 3 --detach-keys ctrl-a,d",
		Annotations:       map[string]string{passesStatus: "yes"},
		Args:              between(0, 1),
		ValidArgsFunction: oneOf(a.jobCandidates),
	}
	keys.addTo(cmd)
	return a.onJobs(cmd, func(ctx context.Context, s *sandbox.Sandbox, ids []wire.ProcessID) error {
		sequence, err := keys.parse(a)
		if err != nil {
			return err
		}
		job, err := s.FindJob(ctx, append(ids, 0)[0])
		if err != nil {
			return err
		}
		return a.attachJob(ctx, s, job, sequence)
	})
}

// detachKeys is the value of --detach-keys.
type detachKeys string

func (k *detachKeys) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar((*string)(k), "detach-keys", "", "the `KEYS` that detach (default: $SANDBOX_DETACH_KEYS, else "+defaultDetachKeys+")")
}

func (k detachKeys) parse(a *app) (termkeys.Sequence, error) {
	keys, err := termkeys.Parse(cmp.Or(string(k), a.env.Get("SANDBOX_DETACH_KEYS"), defaultDetachKeys))
	if err != nil {
		return nil, hint.With(usagef("the detach keys: %w", err), "list them as in ctrl-a,d")
	}
	return keys, nil
}

// attachJob shows a job until it ends or the user detaches. Unlike attach, it passes on no signal.
func (a *app) attachJob(ctx context.Context, s *sandbox.Sandbox, job wire.Process, keys termkeys.Sequence) error {
	req := wire.AttachRequest{ID: job.ID, Want: wire.WantOutput}
	if job.Terminal && job.Detached && isForeground(a.ui.In) && isForeground(a.ui.Out) {
		req.Want, req.Size = wire.WantScreen, a.windowSize()
	}
	p, err := s.Attach(ctx, req)
	if err != nil {
		return err
	}
	watching, stop := context.WithCancel(ctx)
	defer stop()
	go p.WatchHostQuestions(watching, a.advise)
	var exit wire.Exit
	streams := wire.Streams{Stdout: a.ui.Out, Stderr: a.ui.Err, Cut: a.warnOfCut}
	if req.Want == wire.WantScreen {
		exit, err = a.showScreen(ctx, p, job, streams, keys)
	} else {
		if job.ExitStatus == nil && ui.IsTerminal(a.ui.Err) {
			a.ui.Notef("This is the output of job %d, which takes no keys. Ctrl-C leaves it running.", job.ID)
		}
		exit, err = p.Run(ctx, streams)
	}
	if errors.Is(err, errDetached) {
		_, _ = a.ui.Out.WriteString(ansi.EraseScreenBelow) // the job's cursor may have been amid its drawing
		a.ui.Notef("Job %d runs on. `sandbox attach -n %s %[1]d` returns to it.", job.ID, s.Name())
		return nil
	}
	if err == nil {
		for _, warning := range p.Warnings(ctx, exit) {
			a.ui.Warnf("%s", warning)
		}
	}
	return statusOf(exit, err)
}

// showScreen lends the terminal to a job that has one of its own.
func (a *app) showScreen(ctx context.Context, p *sandbox.Process, job wire.Process, streams wire.Streams, keys termkeys.Sequence) (exit wire.Exit, err error) {
	signal.Ignore(syscall.SIGPIPE, syscall.SIGTTIN)
	ctx, detach := context.WithCancelCause(ctx)
	defer detach(nil)
	a.ui.Notef("%v detaches.", keys)
	t, err := a.lendTerminal(ctx, &streams)
	if err != nil {
		return exit, err
	}
	defer func() { t.close(err != nil || exit.Status > sandbox.ExitSignal) }()
	input := a.newKeyboard(ctx, t, p, job.Command)
	input.keys.Keys, input.detach, streams.Stdin = keys, func() { detach(errDetached) }, input
	streams.Redraw = func() { t.startAfresh(a.windowSize()) }
	streams.Cut = func(missed int64) {
		t.note(fmt.Sprintf("[sandbox: %s of output is missing here]", ui.Bytes(missed)))
	}
	return p.Run(ctx, streams)
}
