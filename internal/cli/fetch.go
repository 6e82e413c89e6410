package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
	"github.com/sandbox/sandbox/internal/workspace"
)

func newFetchCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fetch [NAME...]",
		Short: "Bring a sandbox's work as a branch, and touch no file",
		Long: `Bring a sandbox's work into your repository as the branch sandbox/NAME, with its
uncommitted part as one last commit. No file of yours changes, and the branch
holds none of your uncommitted edits.`,
		Example: "  sandbox fetch\n  sandbox fetch try-a try-b && git diff sandbox/try-a sandbox/try-b\n  git checkout -p sandbox/try-a",
		RunE:    func(cmd *cobra.Command, args []string) error { return a.fetch(cmd.Context(), args) },
	}
	a.nameFlag(cmd, -1)
	return a.reviewCommand(cmd)
}

func (a *app) fetch(ctx context.Context, names []string) error {
	sandboxes, err := a.findAll(names)
	if err != nil {
		return err
	}
	all := []workspace.Fetched{}
	var rows [][]ui.Cell
	for _, s := range sandboxes {
		done, failure := s.Fetch(ctx)
		if done.Sandbox != "" {
			all, rows = append(all, done), append(rows, branchRows(done.Branches)...)
		}
		a.warnOfLeftOut(s.Name(), workspace.Work{Refused: done.Refused, Reverted: done.Reverted, Stashed: done.Stashed, WorkTrees: done.WorkTrees})
		if a.noteBranches(done.Branches); failure == nil && len(done.Branches) == 0 {
			a.ui.Notef("%s has no work to fetch.", s.Name())
		}
		if failure != nil && len(sandboxes) > 1 && ctx.Err() == nil {
			a.fail(failure)
			failure = exitError(exitFailure)
		}
		err = cmp.Or(err, failure)
	}
	if !asJSON(a, all) && len(rows) > 0 {
		a.ui.Table(nil, rows)
	}
	return err
}

// noteBranches says where branches are not what one would expect.
func (a *app) noteBranches(branches []workspace.Branch) {
	for _, b := range branches {
		if len(b.WithoutHostEdits) > 0 {
			a.ui.Notef("The sandbox had committed your uncommitted edits to %s, or built on them. The branch is without them; `sandbox apply` takes the whole files.", sandbox.Some(b.WithoutHostEdits))
		}
		if b.Instead != "" {
			a.ui.Notef("%s has other commits or is checked out, so this work is on %s.", b.Instead, b.Name)
		}
	}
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
