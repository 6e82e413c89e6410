package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
	"github.com/sandbox/sandbox/internal/wire"
)

func newPsCmd(a *app) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:     "ps [NAME]",
		Short:   "List a sandbox's jobs, with their exit statuses",
		GroupID: groupJobs,
		Example: "  sandbox ps\n  sandbox ps --json | jq '.[] | select(.exit_status == null).id'",
	}
	cmd.Flags().BoolVarP(&all, "all", "a", false, "also the commands that were not detached")
	return a.onNamed(a.jsonFlag(cmd), func(ctx context.Context, s *sandbox.Sandbox) error {
		jobs, err := s.Jobs(ctx)
		if err != nil && !errors.Is(err, sandbox.ErrNoJobs) {
			return err
		}
		jobs = slices.DeleteFunc(jobs, func(p wire.Process) bool { return !all && !p.Detached })
		switch {
		case asJSON(a, listOf(jobs)):
		case err != nil:
			a.ui.Notef("%v.", err)
		case len(jobs) == 0:
			a.ui.Notef("%s has no jobs. `sandbox exec -d -- COMMAND` starts one.", s.Name())
		default:
			a.ui.Table([]string{"JOB", "STATE", "STATUS", "TIME", "TTY", "COMMAND"}, jobRows(jobs))
		}
		return nil
	})
}

func jobRows(jobs []wire.Process) (rows [][]ui.Cell) {
	for _, p := range jobs {
		state, status := ui.Cell{Text: "running", Tone: ui.Good}, ui.Cell{Text: "-"}
		if p.ExitStatus != nil {
			state, status.Text = ui.Cell{Text: "exited", Tone: ui.Quiet}, fmt.Sprint(*p.ExitStatus)
			if *p.ExitStatus != 0 {
				status.Tone = ui.Bad
			}
		}
		terminal := map[bool]string{true: "yes", false: "no"}[p.Terminal]
		rows = append(rows, append([]ui.Cell{{Text: fmt.Sprint(p.ID)}, state, status}, ui.Row(timeTaken(p.Started, p.Ended), terminal, commandText(p))...))
	}
	return rows
}

func commandText(p wire.Process) string {
	return shorten(cmp.Or(strings.Join(strings.Fields(p.Command), " "), "(a login shell)"), 80)
}

// timeTaken counts up to now if ended is zero.
func timeTaken(started, ended time.Time) string {
	if ended.IsZero() {
		ended = time.Now()
	}
	return max(ended.Sub(started), 0).Round(time.Second).String()
}

// jobEnd is the JSON of a job that was waited for.
type jobEnd struct {
	ID         wire.ProcessID `json:"id"`
	ExitStatus uint8          `json:"exit_status"`
}

func newWaitCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait JOB...",
		Short: "Wait for jobs to end, and exit with their status",
		Long: `Wait for jobs to end, and print the exit status of each.

The exit status is the first of those that is not 0, or 125 if sandbox itself
failed. A signal ends the wait, and leaves the jobs running.`,
		GroupID:           groupJobs,
		Example:           "  job=$(sandbox exec -d -- make test)\n  sandbox wait $job",
		Annotations:       map[string]string{passesStatus: "yes"},
		Args:              between(1, -1),
		ValidArgsFunction: anyOf(a.jobCandidates),
	}
	return a.onJobs(a.jsonFlag(cmd), func(ctx context.Context, s *sandbox.Sandbox, ids []wire.ProcessID) (failure error) {
		var ends []jobEnd
		for _, id := range ids {
			exit, err := s.Wait(ctx, id)
			if err != nil {
				return err
			}
			if ends = append(ends, jobEnd{id, exit.Status}); !asJSON(a, ends) {
				a.ui.Resultf("%d", exit.Status)
			}
			failure = cmp.Or(failure, statusOf(exit, nil))
		}
		return failure
	})
}

func follow(ctx context.Context, s *sandbox.Sandbox, req wire.AttachRequest, streams wire.Streams) (wire.Exit, error) {
	p, err := s.Attach(ctx, req)
	if err != nil {
		return wire.Exit{}, err
	}
	return p.Run(ctx, streams)
}

// killInfo is the JSON of a job that was sent a signal.
type killInfo struct {
	ID     wire.ProcessID `json:"id"`
	Signal string         `json:"signal"`
}

func newKillCmd(a *app) *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:               "kill JOB...",
		Short:             "End jobs and all that they started, or send them a signal",
		GroupID:           groupJobs,
		Example:           "  sandbox kill 3\n  sandbox kill -s TERM 3 && sandbox wait 3",
		Args:              between(1, -1),
		ValidArgsFunction: anyOf(a.jobCandidates),
	}
	cmd.Flags().StringVarP(&name, "signal", "s", "KILL", "the `SIGNAL`, by name or number")
	completeFlags(cmd, cobra.FixedCompletions([]string{"KILL", "TERM", "INT", "HUP", "QUIT", "USR1", "USR2"}, cobra.ShellCompDirectiveNoFileComp), "signal")
	return a.onJobs(a.jsonFlag(cmd), func(ctx context.Context, s *sandbox.Sandbox, ids []wire.ProcessID) (failure error) {
		sig, err := parseSignal(name)
		if err != nil {
			return err
		}
		var sent []killInfo
		for _, id := range ids {
			switch err := s.Kill(ctx, id, sig); {
			case err == nil:
				sent = append(sent, killInfo{id, unix.SignalName(sig)})
				asJSON(a, sent)
			case len(ids) == 1 || ctx.Err() != nil:
				return err
			default:
				a.fail(err)
				failure = exitError(exitFailure)
			}
		}
		return failure
	})
}

func parseSignal(name string) (syscall.Signal, error) {
	sig := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG"))
	if number, err := strconv.Atoi(name); err == nil {
		sig = syscall.Signal(number)
	}
	if unix.SignalName(sig) == "" {
		return 0, hint.With(usagef("there is no signal %q", name), "use one such as TERM, INT or 9")
	}
	return sig, nil
}

// onJobs makes run the action of a command whose arguments are jobs.
func (a *app) onJobs(cmd *cobra.Command, run func(context.Context, *sandbox.Sandbox, []wire.ProcessID) error) *cobra.Command {
	return a.onSandbox(cmd, func(ctx context.Context, s *sandbox.Sandbox, args []string) (err error) {
		ids := make([]wire.ProcessID, len(args))
		for i, arg := range args {
			if ids[i], err = sandbox.ParseJob(arg); err != nil {
				return err
			}
		}
		return run(ctx, s, ids)
	})
}

func (a *app) jobCandidates(ctx context.Context) (found []candidate) {
	s, err := a.find(nil)
	if err != nil {
		return nil
	}
	all, _ := s.Processes(ctx)
	for _, p := range all {
		if p.Detached {
			found = append(found, candidate{fmt.Sprint(p.ID), commandText(p)})
		}
	}
	return found
}
