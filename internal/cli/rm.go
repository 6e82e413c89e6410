package cli

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
)

func newRmCmd(a *app) *cobra.Command {
	var force bool
	var leave sandbox.Leave
	cmd := &cobra.Command{
		Use:     "rm [NAME...]",
		Short:   "Delete sandboxes and everything in them",
		GroupID: groupManage,
		Example: "  sandbox rm big\n  sandbox rm -f build-1 build-2",
		RunE: func(cmd *cobra.Command, args []string) error {
			m, targets, err := a.targets(args)
			if err != nil {
				return err
			}
			if t := targets[0]; !t.Named && t.Project == "" {
				return hint.With(usagef("outside a project, rm needs a name"), "for the default sandbox, run `sandbox rm %s`", t.Name)
			}
			return a.each(cmd.Context(), targets, force, func(name string) error {
				if !force {
					if err := a.confirmRemoval(cmd.Context(), m, name); err != nil {
						return err
					}
				}
				removal, err := m.Remove(cmd.Context(), name, leave)
				if err == nil || errors.Is(err, sandbox.ErrNotPushed) {
					a.ui.Notef("Removed %s and its disk (%s).", name, ui.Bytes(removal.Freed))
				}
				return err
			})
		},
	}
	a.nameFlag(cmd, -1)
	cmd.Flags().BoolVarP(&force, "force", "f", false, "drop work that was not applied, and accept a name that does not exist")
	noPushFlag(cmd, &leave.NoPush)
	noSaveFlag(cmd, &leave.NoSave)
	return cmd
}

// asking keeps the questions about several sandboxes apart.
var asking sync.Mutex

// confirmRemoval fails unless the sandbox has no work to lose, or the user gives that up.
func (a *app) confirmRemoval(ctx context.Context, m *sandbox.Manager, name string) error {
	work, err := m.Unapplied(ctx, name)
	switch {
	case errors.Is(err, sandbox.ErrNotFound) || ctx.Err() != nil:
		return err
	case err != nil:
		err = hint.With(fmt.Errorf("%s may have work that was not applied: %w", name, err), "`sandbox rm -f %s` removes it all the same", name)
	case work.IsEmpty():
		return nil
	case len(work.Changes)+len(work.Tips) == 0:
		err = fmt.Errorf("%s has work that apply does not take: %s", name, describeWork(work))
		err = hint.With(err, "%s, or drop it with `sandbox rm -f %s`", rescue(name), name)
	default:
		err = fmt.Errorf("%s has work that was not applied: %s", name, describeWork(work))
		err = hint.With(err, "see it with `sandbox diff -n %[1]s`, take it with `sandbox apply -n %[1]s`, or drop it with `sandbox rm -f %[1]s`", name)
	}
	if !isForeground(a.ui.In) || !ui.IsTerminal(a.ui.Err) {
		return err
	}
	asking.Lock()
	defer asking.Unlock()
	if word, _ := a.readWord(ctx, ui.Clean(err.Error())+"\nRemove it all the same? [y/N] "); word == "y" || word == "yes" {
		return nil
	}
	return hint.With(fmt.Errorf("%s stays", name), "%s", hint.Of(err))
}
