package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/sandbox/sandbox/internal/sandbox"
)

func newDownCmd(a *app) *cobra.Command {
	var all bool
	var leave sandbox.Leave
	cmd := &cobra.Command{
		Use:     "down [NAME...]",
		Short:   "Stop sandboxes; their disks stay",
		GroupID: groupDaily,
		Example: "  sandbox down\n  sandbox down --all",
		RunE: func(cmd *cobra.Command, args []string) error {
			if all && (len(args) > 0 || a.name != "") {
				return usagef("--all cannot be combined with a name")
			}
			m, targets, err := a.targets(args)
			if err != nil {
				return err
			}
			if all {
				targets = nil
				for _, name := range m.Names() {
					targets = append(targets, sandbox.Target{Name: name})
				}
			}
			return a.each(cmd.Context(), targets, false, func(name string) error {
				wasUp, err := m.Down(cmd.Context(), name, leave)
				switch {
				case err != nil && !errors.Is(err, sandbox.ErrNotPushed):
				case wasUp:
					a.ui.Notef("%s is down.", name)
				case !all:
					a.ui.Notef("%s is already down.", name)
				}
				return err
			})
		},
	}
	a.nameFlag(cmd, -1)
	cmd.Flags().BoolVar(&all, "all", false, "stop every sandbox")
	noPushFlag(cmd, &leave.NoPush)
	return cmd
}

// each acts on all the targets at once, whether or not some fail. A missing
// sandbox is a failure only if it was asked for by name.
func (a *app) each(ctx context.Context, targets []sandbox.Target, missingOK bool, act func(name string) error) error {
	var group errgroup.Group
	group.SetLimit(8)
	for _, t := range targets {
		group.Go(func() error {
			switch err := act(t.Name); {
			case errors.Is(err, sandbox.ErrNotFound) && (missingOK || !t.Named):
				a.ui.Notef("There is no sandbox named %s.", t.Name)
			case err != nil && len(targets) > 1 && ctx.Err() == nil:
				a.ui.Error(err)
				return exitError(exitFailure)
			default:
				return err
			}
			return nil
		})
	}
	return group.Wait()
}
