package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/sandbox/sandbox/internal/sandbox"
)

func (a *app) caller() sandbox.Caller {
	// --trust is for when the line is run, and not for a Tab.
	return sandbox.Caller{Env: a.env, Report: a.ui, Trust: a.trust && !a.isCompleting, Watch: a.watch}
}

func (a *app) manager() (*sandbox.Manager, error) { return a.caller().Manager() }

func (a *app) isSandbox(name string) bool {
	m, err := a.manager()
	return err == nil && slices.Contains(m.Home.Names(), name)
}

// withManager makes run the action of cmd.
func (a *app) withManager(cmd *cobra.Command, run func(ctx context.Context, m *sandbox.Manager, args []string) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		m, err := a.manager()
		if err != nil {
			return err
		}
		return run(cmd.Context(), m, args)
	}
	return cmd
}

// onSandbox makes run the action of a command whose sandbox is named by -n, and whose arguments are its own.
func (a *app) onSandbox(cmd *cobra.Command, run func(ctx context.Context, s *sandbox.Sandbox, args []string) error) *cobra.Command {
	a.nameFlag(cmd, 0)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := a.find(nil)
		if err != nil {
			return err
		}
		return run(cmd.Context(), s, args)
	}
	return cmd
}

// onNamed makes run the action of a command whose one optional argument is the sandbox's name.
func (a *app) onNamed(cmd *cobra.Command, run func(ctx context.Context, s *sandbox.Sandbox) error) *cobra.Command {
	a.nameFlag(cmd, 1)
	cmd.Args = between(0, 1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := a.find(args)
		if err != nil {
			return err
		}
		return run(cmd.Context(), s)
	}
	return cmd
}

// nameFlag adds -n to a command that acts on a sandbox, and completes names
// for it and for as many arguments as the command takes; -1 is any number.
func (a *app) nameFlag(cmd *cobra.Command, arguments int) {
	a.nameFlagWith(cmd, arguments, a.sandboxCandidates)
}

// nameFlagWith is nameFlag for a command that takes other names than those of the present sandboxes.
func (a *app) nameFlagWith(cmd *cobra.Command, arguments int, names lister) {
	cmd.Flags().FuncP("name", "n", "the sandbox `NAME` (default: $SANDBOX_NAME, else the project's own)", func(name string) error {
		if a.name != "" && a.name != name {
			return fmt.Errorf("it names %s already, and takes one sandbox", a.name)
		}
		// An empty variable in a script must not come to mean some other sandbox.
		if a.name = name; name == "" {
			return sandbox.CheckName(name)
		}
		return nil
	})
	completeFlags(cmd, anyOf(names), "name")
	switch {
	case cmd.ValidArgsFunction != nil:
	case arguments == 0:
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	case arguments == 1:
		cmd.ValidArgsFunction = oneOf(names)
	default:
		cmd.ValidArgsFunction = anyOf(names)
	}
}

// find returns the sandbox that a command with at most one NAME means.
func (a *app) find(names []string) (*sandbox.Sandbox, error) {
	all, err := a.findAll(names)
	if err != nil {
		return nil, err
	}
	return all[0], nil
}

// findAll returns the sandboxes with these names, or the one that is meant if there are none.
func (a *app) findAll(names []string) (all []*sandbox.Sandbox, _ error) {
	m, err := a.manager()
	switch {
	case err != nil:
		return nil, err
	case len(names) == 0 && a.name == "":
		s, err := m.Default()
		return append(all, s), err
	case len(names) == 0:
		names = []string{a.name}
	}
	for _, name := range names {
		s, err := m.Find(name)
		if err != nil {
			return nil, err
		}
		all = append(all, s)
	}
	return all, nil
}

// each acts on all the sandboxes at once, whether or not some fail. A missing
// sandbox is a failure only if it was asked for by name, and missingOK is not set.
func (a *app) each(ctx context.Context, all []*sandbox.Sandbox, missingOK bool, act func(i int, s *sandbox.Sandbox) error) error {
	var group errgroup.Group
	group.SetLimit(8)
	errs := make([]error, len(all))
	for i, s := range all {
		group.Go(func() error {
			errs[i] = act(i, s)
			return nil
		})
	}
	_ = group.Wait()
	var first error
	for i, err := range errs {
		switch {
		case errors.Is(err, sandbox.ErrNotFound) && (missingOK || !all[i].IsNamed()):
			a.ui.Notef("There is no sandbox named %s.", all[i].Name())
		case err != nil && len(all) > 1 && ctx.Err() == nil:
			a.fail(err)
			first = exitError(exitFailure)
		default:
			first = cmp.Or(first, err)
		}
	}
	return first
}
