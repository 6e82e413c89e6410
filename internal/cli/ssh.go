package cli

import (
	"context"
	"errors"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/sshd"
	"github.com/sandbox/sandbox/internal/timezone"
	"github.com/sandbox/sandbox/internal/wire"
)

func newSSHCmd(a *app) *cobra.Command {
	var printConfig, stdio bool
	var user string
	cmd := &cobra.Command{
		Use:     "ssh [NAME] [flags] [-- SSH-ARG...]",
		Short:   "Reach a sandbox with OpenSSH, scp, rsync or an editor",
		GroupID: groupDaily,
		Long: `Run ssh to a sandbox, and bring it up first if need be.

With the output of --config in ~/.ssh/config, every sandbox is the host
NAME.sandbox to any program that uses OpenSSH. No port is opened, and no key
is needed.`,
		Example: `  sandbox ssh
  sandbox ssh big -- -N -L 3000:localhost:3000
  sandbox ssh --config >> ~/.ssh/config`,
		Annotations: map[string]string{passesStatus: "yes"},
		Args: func(cmd *cobra.Command, args []string) error {
			name, rest := splitAtDash(cmd, args)
			if len(rest) > 0 && (printConfig || stdio) || printConfig && stdio {
				return usagef("--config, --stdio and arguments for ssh cannot be combined")
			}
			return between(0, 1)(cmd, name)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			name, rest := splitAtDash(cmd, args)
			if stdio && len(name) > 0 {
				name[0] = strings.TrimSuffix(name[0], sshd.Domain)
			}
			s, err := a.find(name)
			switch {
			case err != nil:
				return err
			case stdio:
				return a.serveSSH(cmd.Context(), s)
			}
			proxy, err := a.proxyCommand()
			switch {
			case err != nil:
				return err
			case printConfig:
				_, err := a.ui.Out.WriteString(sshd.Config(s.Name(), sshd.Options(user, proxy)) + "\n")
				return err
			default:
				return becomeSSH(cmd.Context(), s, sshd.Options(user, proxy), rest)
			}
		},
	}
	a.nameFlag(cmd, 1)
	cmd.Flags().StringVarP(&user, "user", "u", wire.User, "log in as `USER`")
	cmd.Flags().BoolVar(&printConfig, "config", false, "print the block for ~/.ssh/config")
	cmd.Flags().BoolVar(&stdio, "stdio", false, "be the server on stdin and stdout, as a ProxyCommand")
	a.trustFlag(cmd)
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return hint.With(usageError(err), "flags for ssh must follow --, as in `%s -- -L 3000:localhost:3000`", cmd.CommandPath())
	})
	return cmd
}

func splitAtDash(cmd *cobra.Command, args []string) (before, after []string) {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		return args[:dash], args[dash:]
	}
	return args, nil
}

func (a *app) proxyCommand() ([]string, error) {
	self, err := ownPath()
	command, env := []string{"env"}, a.ownEnvironment()
	for _, name := range slices.Sorted(maps.Keys(env)) {
		command = append(command, name+"="+env[name])
	}
	return append(command, self, "ssh", "--stdio"), err
}

func (a *app) serveSSH(ctx context.Context, s *sandbox.Sandbox) error {
	open, err := s.Enter(ctx)
	if err == nil {
		err = sshd.Serve(ctx, a.ui.In, a.ui.Out, open, sshd.Client{LocalTime: timezone.Of(a.env), TerminalEnv: a.terminalEnv()})
	}
	if errors.Is(err, wire.ErrLost) {
		return hint.With(err, "it was stopped or suspended, or it crashed: see `sandbox logs %s`", s.Name())
	}
	return err
}

// becomeSSH starts the sandbox itself, since the proxy creates none and has no
// terminal to show progress on.
func becomeSSH(ctx context.Context, s *sandbox.Sandbox, options, args []string) error {
	program, err := exec.LookPath("ssh")
	if err != nil {
		return hint.With(errors.New("there is no ssh on the PATH"), "install OpenSSH's client, or use `sandbox shell`")
	}
	if _, err := s.Connect(ctx); err != nil {
		return err
	}
	argv := []string{"ssh"}
	for _, option := range options {
		argv = append(argv, "-o", option)
	}
	argv = append(argv, s.Name()+sshd.Domain)
	return syscall.Exec(program, append(argv, args...), os.Environ())
}
