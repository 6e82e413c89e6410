package cli

import (
	"cmp"
	"context"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/sandbox"
)

func (a *app) manager() (*sandbox.Manager, error) {
	home, err := config.ProcessEnv().Home()
	if err != nil {
		return nil, err
	}
	cache, err := config.ProcessEnv().Cache()
	return &sandbox.Manager{Home: home, Store: store.Store{Dir: cache, Waiting: a.ui.Spin}, Report: a.ui, Watch: a.watch}, err
}

func (a *app) isSandbox(name string) bool {
	m, err := a.manager()
	return err == nil && slices.Contains(m.Names(), name)
}

// nameFlag adds -n to a command that acts on a sandbox, and completes names
// for it and for as many arguments as the command takes; -1 is any number.
func (a *app) nameFlag(cmd *cobra.Command, arguments int) {
	a.nameFlagWith(cmd, arguments, a.sandboxCandidates)
}

// nameFlagWith is nameFlag for a command that takes other names than those of the present sandboxes.
func (a *app) nameFlagWith(cmd *cobra.Command, arguments int, names func(context.Context) []candidate) {
	cmd.Flags().FuncP("name", "n", "the sandbox `NAME` (default: $SANDBOX_NAME, else the project's own)", func(name string) error {
		// An empty variable in a script must not come to mean some other sandbox.
		if a.name = name; name == "" {
			return sandbox.CheckName(name)
		}
		return nil
	})
	completeFlags(cmd, anyOf(names), "name")
	switch arguments {
	case 0:
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	case 1:
		cmd.ValidArgsFunction = oneOf(names)
	default:
		cmd.ValidArgsFunction = anyOf(names)
	}
}

// target returns the sandbox that a command with at most one NAME means.
func (a *app) target(args []string) (*sandbox.Manager, sandbox.Target, error) {
	m, targets, err := a.targets(args)
	if err != nil {
		return nil, sandbox.Target{}, err
	}
	return m, targets[0], nil
}

// targets returns the sandboxes named by args, or the one that is meant if there are none.
func (a *app) targets(args []string) (*sandbox.Manager, []sandbox.Target, error) {
	m, err := a.manager()
	if err != nil {
		return nil, nil, err
	}
	project, err := config.FindProject(currentDir())
	if err != nil {
		return nil, nil, err
	}
	if slices.Contains(args, "") { // as for -n
		return nil, nil, usageError{sandbox.CheckName("")}
	}
	if len(args) == 0 {
		args = []string{cmp.Or(a.name, os.Getenv("SANDBOX_NAME"))}
	}
	targets := make([]sandbox.Target, len(args))
	for i, name := range args {
		if targets[i], err = m.Target(name, project); err != nil {
			return nil, nil, usageError{err}
		}
	}
	return m, targets, nil
}
