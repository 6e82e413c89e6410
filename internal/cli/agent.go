package cli

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/wire"
)

// maxPrompt leaves room for a flag in the longest argument that Linux takes.
const maxPrompt = 120 << 10

type agentOptions struct {
	up         upFlags
	keys       detachKeys
	isDetached bool
	tries      int
	check      string
	// hasTries and hasSettings say whether --tries was given, and any flag of `up`.
	hasTries, hasSettings bool
}

// agentInfo is the JSON of `agent` without --tries.
type agentInfo struct {
	Sandbox string `json:"sandbox"`
	commandInfo
}

func newAgentCmd(a *app) *cobra.Command {
	var opts agentOptions
	cmd := &cobra.Command{
		Use:   "agent [PROMPT]",
		Short: "Start a coding agent in a sandbox, or return to it",
		Long: `Bring a sandbox up, and start a coding agent in it as a job, without permission
prompts. If the agent is running already, attach to it. Ctrl-P Ctrl-Q detaches.

With -d, or without a terminal, the agent works on PROMPT unattended and then
ends. A PROMPT of - is read from stdin.

--tries runs PROMPT in several forks, NAME-1 and so on, each of which ends as a
branch. Without a PROMPT it waits for those that were started before.

The exit status is the agent's, or 125 if sandbox itself failed. With --tries it
is 0 if any try has succeeded and passed its check, and else 1.`,
		Example: `  sandbox agent
  sandbox agent -d "update the dependencies"
  sandbox agent --tries 3 --check "make test" "fix the flaky test"`,
		GroupID:           groupDaily,
		Annotations:       map[string]string{passesStatus: "yes"},
		ValidArgsFunction: cobra.NoFileCompletions,
		Args: func(cmd *cobra.Command, args []string) error {
			return hint.With(between(0, 1)(cmd, args), "put the prompt in quotes, and name a sandbox with -n")
		},
	}
	opts.up.addTo(a, cmd)
	f := cmd.Flags()
	f.BoolVar(&opts.up.restart, "restart", false, "reboot if a change of settings needs it")
	var settings []string
	f.VisitAll(func(flag *pflag.Flag) { settings = append(settings, flag.Name) })
	f.BoolVarP(&opts.isDetached, "detach", "d", false, "return once it has started")
	f.IntVar(&opts.tries, "tries", 0, "run the prompt in `N` forks at once")
	f.StringVar(&opts.check, "check", "", "a line of shell, such as the tests, to run in each try at its end: `COMMAND`")
	opts.keys.addTo(cmd)
	return a.onSandbox(a.jsonFlag(cmd), func(ctx context.Context, s *sandbox.Sandbox, args []string) error {
		opts.hasTries, opts.hasSettings = f.Changed("tries"), slices.ContainsFunc(settings, f.Changed)
		defer a.reportTimes()
		return a.agent(ctx, s, args, opts)
	})
}

func (a *app) agent(ctx context.Context, s *sandbox.Sandbox, args []string, opts agentOptions) error {
	start, err := a.agentStart(ctx, args, opts)
	if err != nil {
		return err
	}
	if opts.hasTries {
		return a.runTries(ctx, s, start, opts)
	}
	keys, err := opts.keys.parse(a)
	if err != nil {
		return err
	}
	id, err := a.findOrStartAgent(ctx, s, start, opts)
	if err != nil {
		return err
	}
	info := agentInfo{s.Name(), commandInfo{ID: id}}
	switch {
	case opts.isDetached:
		a.ui.Notef("The agent is job %d of %s. `sandbox ls` shows how it is doing.", id, s.Name())
		if !asJSON(a, info) {
			a.ui.Resultf("%d", id)
		}
		return nil
	case a.json.isOn:
		var out capture
		exit, err := follow(ctx, s, wire.AttachRequest{ID: id, Want: wire.WantOutput}, wire.Streams{Stdout: &out, Stderr: &out, Cut: func(int64) { info.Cut = true }})
		if info.Stdout = out.text(&info.Cut); err == nil {
			info.ExitStatus = &exit.Status
		}
		asJSON(a, info)
		return statusOf(exit, err)
	}
	job, err := s.FindJob(ctx, id)
	if err != nil {
		return err
	}
	return a.attachJob(ctx, s, job, keys)
}

// agentStart turns the command line into what starts an agent.
func (a *app) agentStart(ctx context.Context, args []string, opts agentOptions) (start sandbox.AgentOptions, err error) {
	if len(args) > 0 {
		start.Prompt = args[0]
	}
	if start.Prompt == "-" {
		if start.Prompt, err = interruptibly(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(a.ui.In, maxPrompt+1)) }); err != nil {
			return start, err
		}
	}
	switch {
	case len(args) > 0 && strings.TrimSpace(start.Prompt) == "":
		return start, usagef("the prompt is empty")
	case len(start.Prompt) > maxPrompt || strings.Contains(start.Prompt, "\x00"):
		return start, hint.With(usagef("a prompt is text of at most %d KiB", maxPrompt>>10), "put it in a file of the project, and name that in the prompt")
	case opts.check != "" && (!opts.hasTries || start.Prompt == ""):
		return start, hint.With(usagef("--check needs --tries and a prompt"), "for one checked run, use --tries 1")
	}
	if start.Prompt == "" || !opts.isDetached && !opts.hasTries && a.isAttended() {
		start.Terminal, start.Env = &wire.Terminal{Type: os.Getenv("TERM"), Size: a.windowSize()}, a.terminalEnv()
	}
	if a.canAsk() {
		start.ReadKey = a.readSecret
	}
	start.Up, err = opts.up.parse(a)
	return start, err
}

// isAttended reports whether a program in a guest can have the user's terminal.
func (a *app) isAttended() bool {
	return !a.json.isOn && isForeground(a.ui.In) && isForeground(a.ui.Out)
}

func (a *app) findOrStartAgent(ctx context.Context, s *sandbox.Sandbox, start sandbox.AgentOptions, opts agentOptions) (wire.ProcessID, error) {
	if start.Prompt != "" {
		return s.StartAgent(ctx, start)
	}
	id, err := s.RunningAgent(ctx)
	if err == nil && id != 0 && opts.hasSettings {
		if _, err = s.Up(ctx, start.Up); err == nil {
			id, err = s.RunningAgent(ctx) // a reboot would have ended it
		}
	}
	switch {
	case err != nil || id != 0:
		return id, err
	case !opts.isDetached && !a.isAttended():
		return 0, hint.With(usagef("without a terminal, the agent needs a prompt"), "give one, as in `sandbox agent \"fix the build\"`")
	}
	return s.StartAgent(ctx, start)
}
