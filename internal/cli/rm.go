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
	"github.com/sandbox/sandbox/internal/workspace"
)

func newRmCmd(a *app) *cobra.Command {
	var force bool
	var leave sandbox.Leave
	cmd := &cobra.Command{
		Use:   "rm [NAME...]",
		Short: "Remove sandboxes and everything in them",
		Long: `Remove sandboxes and everything in them. rm asks first if one has work that was
not applied, or if that cannot be told. "sandbox undo" brings a sandbox back,
unless -f was given.`,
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
				confirm := func(work workspace.Work, unknown error) error {
					return a.confirmRemoval(cmd.Context(), name, work, unknown)
				}
				removed, err := m.Remove(cmd.Context(), name, sandbox.RemoveOptions{Leave: leave, Force: force, Confirm: confirm})
				switch {
				case err != nil && !errors.Is(err, sandbox.ErrNotPushed):
				case removed.IsKept:
					a.ui.Notef("Removed %s and its disk (%s). `sandbox undo %[1]s` brings it back, and `sandbox prune` frees the space.", name, ui.Bytes(removed.Bytes))
				default:
					a.ui.Notef("Removed %s and its disk (%s).", name, ui.Bytes(removed.Bytes))
				}
				return err
			})
		},
	}
	a.nameFlag(cmd, -1)
	cmd.Flags().BoolVarP(&force, "force", "f", false, "delete it unasked and for good, and accept a name that does not exist")
	noPushFlag(cmd, &leave.NoPush)
	noSaveFlag(cmd, &leave.NoSave)
	return cmd
}

// asking keeps the questions about several sandboxes apart.
var asking sync.Mutex

// confirmRemoval fails unless the user gives up the sandbox's work, or what it may have.
func (a *app) confirmRemoval(ctx context.Context, name string, work workspace.Work, unknown error) (err error) {
	switch {
	case unknown != nil:
		err = hint.With(fmt.Errorf("%s may have work that was not applied: %w", name, unknown), "`sandbox rm -f %s` removes it all the same", name)
	case len(work.Changes)+len(work.Tips) == 0:
		err = fmt.Errorf("%s has work that apply does not take: %s", name, describeWork(work))
		err = hint.With(err, "%s, or drop it with `sandbox rm -f %s`", rescue(name), name)
	default:
		err = fmt.Errorf("%s has work that was not applied: %s", name, describeWork(work))
		err = hint.With(err, "see it with `sandbox diff -n %[1]s`, take it with `sandbox apply -n %[1]s` or `sandbox fetch %[1]s`, or drop it with `sandbox rm -f %[1]s`", name)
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
