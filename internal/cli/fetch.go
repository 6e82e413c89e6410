package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
	"github.com/sandbox/sandbox/internal/workspace"
)

func newFetchCmd(a *app) *cobra.Command {
	var opts reviewOptions
	cmd := &cobra.Command{
		Use:   "fetch [NAME...]",
		Short: "Bring a sandbox's work as a branch, and touch no file",
		Long: `Bring a sandbox's work into your repository as the branch sandbox/NAME, with its
uncommitted part as one last commit. No file of yours changes, and the branch
holds none of your uncommitted edits.`,
		Example: "  sandbox fetch\n  sandbox fetch try-a try-b && git diff sandbox/try-a sandbox/try-b\n  git checkout -p sandbox/try-a",
		RunE: func(cmd *cobra.Command, args []string) error {
			m, targets, err := a.targets(args)
			if err != nil {
				return err
			}
			up, err := opts.up.resolve(a)
			if err != nil {
				return err
			}
			all := []workspace.Fetched{}
			var rows [][]ui.Cell
			for _, target := range targets {
				done, failure := a.fetch(cmd.Context(), m, target.Name, up)
				if done.Sandbox != "" {
					all, rows = append(all, done), append(rows, branchRows(done.Branches)...)
				}
				if failure != nil && len(targets) > 1 && cmd.Context().Err() == nil {
					a.ui.Error(failure)
					failure = exitError(exitFailure)
				}
				err = cmp.Or(err, failure)
			}
			if opts.asJSON {
				return cmp.Or(ui.JSON(a.ui, all), err)
			}
			if len(rows) > 0 {
				a.ui.Table(nil, rows)
			}
			return err
		},
	}
	opts.addTo(a, cmd, -1)
	return cmd
}

func (a *app) fetch(ctx context.Context, m *sandbox.Manager, name string, up sandbox.UpOptions) (workspace.Fetched, error) {
	w, err := m.Workspace(ctx, name, up)
	if err != nil {
		return workspace.Fetched{}, err
	}
	done, err := w.Fetch(ctx)
	a.warnOfLeftOut(name, workspace.Work{Refused: done.Refused, Reverted: done.Reverted, Stashed: done.Stashed, WorkTrees: done.WorkTrees})
	if err == nil && len(done.Branches) == 0 {
		a.ui.Notef("%s has no work to fetch.", name)
	}
	if incomplete := a.noteBranches(done.Branches); incomplete != nil {
		err = errors.Join(err, hint.With(incomplete, "take it with `sandbox apply -n %s PATH`", name))
	}
	return done, err
}

// noteBranches says where branches are not what one would expect, and returns which changes they lack.
func (a *app) noteBranches(branches []workspace.Branch) (incomplete error) {
	for _, b := range branches {
		if len(b.Unheld) > 0 {
			a.ui.Notef("The sandbox had committed your uncommitted edits to %s. The branch is without them.", sandbox.Some(b.Unheld))
		}
		if b.Instead != "" {
			a.ui.Notef("%s has other commits or is checked out, so this work is on %s.", b.Instead, b.Name)
		}
		if len(b.TooLarge) > 0 {
			incomplete = errors.Join(incomplete, fmt.Errorf("the branch lacks %s, which is uncommitted and over 64 MiB", sandbox.Some(b.TooLarge)))
		}
		if len(b.Unencrypted) > 0 {
			incomplete = errors.Join(incomplete, fmt.Errorf("the branch lacks the change to %s, which your git must encrypt", sandbox.Some(b.Unencrypted)))
		}
	}
	return incomplete
}

func branchRows(branches []workspace.Branch) (rows [][]ui.Cell) {
	for _, b := range branches {
		if b.Name == "" {
			continue
		}
		if b.Repo != "." {
			b.Name += " in " + b.Repo
		}
		rows = append(rows, ui.Row("branch", b.Name))
	}
	return rows
}
