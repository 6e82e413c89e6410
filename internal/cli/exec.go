package cli

import (
	"errors"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/wire"
)

const exitStatusHelp = `

The exit status is the command's own, 128+N if signal N ended it, 124 after
--timeout, 125 if sandbox itself failed, and 126 or 127 as in a shell.`

func newShellCmd(a *app) *cobra.Command {
	var opts execOptions
	cmd := &cobra.Command{
		Use:     "shell [NAME]",
		Short:   "Open a login shell in a sandbox",
		Long:    "Open a login shell in a sandbox, and bring it up first if need be.",
		Example: "  sandbox shell\n  sandbox shell big -u root",
		Args:    between(0, 1),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.exec(cmd, args, nil, opts) },
	}
	a.nameFlag(cmd, 1)
	opts.addTo(cmd)
	a.trustFlag(cmd)
	return cmd
}

func newExecCmd(a *app) *cobra.Command {
	var opts execOptions
	cmd := &cobra.Command{
		Use:   "exec [NAME] [flags] -- COMMAND [ARG...]",
		Short: "Run a command in a sandbox",
		Long:  "Run a command in a sandbox, and bring it up first if need be." + exitStatusHelp,
		Example: `  sandbox exec -- uname -a
  tar c src | sandbox exec big -- tar x
  sandbox exec -d -- python3 -m http.server`,
		Args: commandAfterDash(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dash := cmd.ArgsLenAtDash()
			return a.exec(cmd, args[:dash], args[dash:], opts)
		},
	}
	a.nameFlag(cmd, 1)
	opts.addTo(cmd)
	a.trustFlag(cmd)
	cmd.Flags().BoolVarP(&opts.detach, "detach", "d", false, "start it as a job, and print the job's ID; see \"sandbox ps\"")
	cmd.SetFlagErrorFunc(suggestDash)
	cmd.ValidArgsFunction = completeCommand(cmd.ValidArgsFunction)
	return a.jsonFlag(cmd)
}

func (a *app) exec(cmd *cobra.Command, name, args []string, opts execOptions) error {
	command, err := opts.command(a, args)
	if err != nil {
		return err
	}
	s, err := a.find(name)
	if err != nil {
		return err
	}
	// A shell is how the user frees a full disk.
	p, err := s.Command(cmd.Context(), command, sandbox.CommandOptions{InWorkDir: true, AllowStale: len(args) == 0})
	if err != nil {
		return err
	}
	exit, err := a.attach(cmd.Context(), p)
	if err == nil && opts.detach && exit.ID != 0 && !a.json.isOn {
		a.ui.Resultf("%d", exit.ID)
	}
	return statusOf(exit, err)
}

// execOptions are the flags of every command that runs something in a guest.
type execOptions struct {
	env                []string
	dir, user          string
	tty, noTTY, detach bool
	asImage            bool
	timeout            time.Duration
}

func (o *execOptions) addTo(cmd *cobra.Command) {
	cmd.GroupID, cmd.Annotations = groupDaily, map[string]string{passesStatus: "yes"}
	f := cmd.Flags()
	f.StringArrayVarP(&o.env, "env", "e", nil, "set a variable: `KEY[=VALUE]`; without a value, the host's")
	f.StringVarP(&o.dir, "workdir", "w", "", "start in `DIR` (default: this directory's place in "+wire.Workspace+")")
	f.StringVarP(&o.user, "user", "u", "", "run as `USER[:GROUP]`, by name or number (default "+wire.User+")")
	f.BoolVar(&o.asImage, "as-image", false, "run as the container image's USER, and in its WORKDIR")
	f.BoolVarP(&o.tty, "tty", "t", false, "give it a terminal even if stdin or stdout is none")
	f.BoolVarP(&o.noTTY, "no-tty", "T", false, "give it no terminal")
	f.DurationVar(&o.timeout, "timeout", 0, "kill it, and all that it started, after a `duration` such as 30s")
	completeFlags(cmd, completeFolders, "workdir")
}

func (o execOptions) command(a *app, args []string) (wire.Command, error) {
	c := wire.Command{Args: args, Dir: wire.String(o.dir), User: o.user, Timeout: o.timeout, Detach: o.detach, AsImage: o.asImage}
	switch {
	case o.tty && o.noTTY:
		return c, usagef("-t cannot be combined with -T")
	case o.tty && a.json.isOn && !o.detach:
		return c, usagef("-t cannot be combined with --json")
	case o.timeout < 0:
		return c, usagef("--timeout cannot be negative")
	case o.tty || !o.noTTY && !o.detach && !a.json.isOn && isForeground(a.ui.In) && isForeground(a.ui.Out):
		c.Terminal, c.Env = &wire.Terminal{Type: os.Getenv("TERM"), Size: a.windowSize()}, a.terminalEnv()
	}
	for _, entry := range o.env {
		switch key, _, hasValue := strings.Cut(entry, "="); {
		case key == "":
			return c, usagef("-e %q names no variable", entry)
		case hasValue:
			c.Env = append(c.Env, entry)
		default:
			if value, ok := os.LookupEnv(key); ok {
				c.Env = append(c.Env, key+"="+value)
			}
		}
	}
	return c, nil
}

// commandAfterDash requires "--" and a command, with at most so many names before it.
func commandAfterDash(names int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch dash := cmd.ArgsLenAtDash(); {
		case dash < 0 && len(args) > 0:
			return hint.With(usagef("the command must follow --"), "did you mean `%s -- %s`?", cmd.CommandPath(), strings.Join(args, " "))
		case dash < 0 || dash == len(args):
			return hint.With(usagef("no command given"), "usage: %s", cmd.UseLine())
		default:
			return between(0, names)(cmd, args[:dash])
		}
	}
}

func suggestDash(cmd *cobra.Command, err error) error {
	if _, unknown := errors.AsType[*pflag.NotExistError](err); unknown && cmd.Flags().NArg() > 0 {
		return hint.With(usageError(err), "the command and its flags must follow --, as in `%s -- ls -l`", cmd.CommandPath())
	}
	return usageError(err)
}
