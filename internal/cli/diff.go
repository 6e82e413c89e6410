package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
	"github.com/sandbox/sandbox/internal/workspace"
)

// reviewCommand adds what diff, apply, fetch and sync share.
func (a *app) reviewCommand(cmd *cobra.Command) *cobra.Command {
	cmd.GroupID = groupDaily
	a.trustFlag(cmd)
	return a.jsonFlag(cmd)
}

// explainPath catches a sandbox's name in the place of a path.
func (a *app) explainPath(cmd *cobra.Command, args []string, err error) error {
	if errors.Is(err, workspace.ErrNoPath) && a.isSandbox(args[0]) {
		return hint.With(err, "for the sandbox, run `%s -n %s`", cmd.CommandPath(), args[0])
	}
	return err
}

// diffInfo is all that would be lost with a sandbox. Scripts depend on its JSON.
type diffInfo struct {
	Files      []workspace.Patch `json:"files"`
	NewCommits bool              `json:"new_commits"`
	Refused    []string          `json:"refused"`
	Reverted   []string          `json:"reverted"`
	Stashed    bool              `json:"stashed"`
}

func newDiffCmd(a *app) *cobra.Command {
	var stat, exitCode bool
	cmd := &cobra.Command{
		Use:   "diff [PATH...]",
		Short: "Show what a sandbox has changed in the project",
		Long: `Show what a sandbox has changed in its copy of the project, committed or not,
as a patch. Your own edits are not part of it.`,
		Example:           "  sandbox diff\n  sandbox diff --stat -n try-a\n  sandbox exec -- make fmt && sandbox diff --exit-code",
		ValidArgsFunction: completeFiles,
	}
	cmd.Flags().BoolVar(&stat, "stat", false, "list the files, and count the lines")
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "exit with 1 if a file has changed")
	return a.onSandbox(a.reviewCommand(cmd), func(ctx context.Context, s *sandbox.Sandbox, paths []string) error {
		patches, changed := []workspace.Patch{}, false
		work, err := s.Diff(ctx, paths, func(p workspace.Patch) error {
			if changed = true; !stat && !a.json.isOn {
				return a.printPatch(p.Text)
			}
			p.Text = ""
			patches = append(patches, p)
			return nil
		})
		if err != nil {
			return a.explainPath(cmd, paths, err)
		}
		a.warnOfLeftOut(s.Name(), work)
		if len(work.Tips) > 0 {
			a.ui.Notef("%[1]s has new commits, which `sandbox fetch %[1]s` makes a branch.", s.Name())
		}
		if !asJSON(a, diffInfo{patches, len(work.Tips) > 0, listOf(work.Refused), listOf(work.Reverted), work.Stashed}) {
			a.printStat(patches)
		}
		if exitCode && changed {
			return exitError(exitFailure)
		}
		return nil
	})
}

// printPatch writes a patch unchanged to a pipe or file, and without control characters to a terminal.
func (a *app) printPatch(text string) error {
	if ui.IsTerminal(a.ui.Out) {
		text = a.ui.Patch(text)
	}
	_, err := io.WriteString(a.ui.Out, text)
	return err
}

func (a *app) printStat(patches []workspace.Patch) {
	if len(patches) == 0 {
		return
	}
	var rows [][]ui.Cell
	var insertions, deletions int
	for _, p := range patches {
		row := ui.Row(string(p.Kind), git.QuotePath(p.Path), "binary", "")
		if !p.Binary {
			row[2], row[3] = ui.Cell{Text: fmt.Sprint("+", p.Insertions), Tone: ui.Good}, ui.Cell{Text: fmt.Sprint("-", p.Deletions), Tone: ui.Bad}
		}
		if p.Both {
			row = append(row, ui.Cell{Text: "changed here too", Tone: ui.Caution})
		}
		rows, insertions, deletions = append(rows, row), insertions+p.Insertions, deletions+p.Deletions
	}
	a.ui.Table(nil, rows)
	a.ui.Resultf("%s changed, %s, %s", ui.Count(len(patches), "file"), ui.Count(insertions, "insertion"), ui.Count(deletions, "deletion"))
}

func (a *app) warnOfLeftOut(name string, work workspace.Work) {
	if len(work.Refused) > 0 {
		a.ui.Warnf("left out %s: a sandbox may not change that", sandbox.Some(work.Refused))
	}
	if len(work.Reverted) > 0 {
		a.ui.Warnf("left out the sandbox's removal of your work from %s, which may be git's doing or a stale copy; `sandbox apply -n %s FILE` takes it, after `sandbox undo` if FILE has just been merged",
			sandbox.Some(work.Reverted), name)
	}
	if len(work.WorkTrees) > 0 {
		a.ui.Warnf("left out the changes in the work tree %s; once they are committed there, `sandbox fetch %s` brings them", sandbox.Some(work.WorkTrees), name)
	}
	if work.Stashed {
		a.ui.Warnf("left out a stash, which `git stash show -p` in the sandbox shows")
	}
}

func newApplyCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply [PATH...]",
		Short: "Bring a sandbox's changes into the project",
		Long: `Bring a sandbox's changes into the project's files. Without a PATH, its
commits also arrive as the branch sandbox/NAME. If they build on yours,
"git reset sandbox/NAME" adopts them.

A file that you have changed too is merged. If that fails, yours stays, the
sandbox's is put beside it, and the exit status is 1. A file that the sandbox
has only taken back, as with "git stash", is applied only if a PATH names it.

"sandbox undo" reverses an apply.`,
		Example:           "  sandbox apply\n  sandbox apply src/parser.go docs",
		ValidArgsFunction: completeFiles,
	}
	return a.onSandbox(a.reviewCommand(cmd), func(ctx context.Context, s *sandbox.Sandbox, paths []string) error {
		done, err := s.Apply(ctx, paths)
		if done == nil {
			return a.explainPath(cmd, paths, err)
		}
		switch rows := appliedRows(*done); {
		case asJSON(a, done):
		case len(rows) > 0:
			a.ui.Table(nil, rows)
		case err == nil:
			a.ui.Notef("%s has nothing to apply.", s.Name())
		}
		a.noteApplied(s.Name(), *done)
		return err
	})
}

func appliedRows(done workspace.Applied) (rows [][]ui.Cell) {
	for _, f := range done.Files {
		row := ui.Row(string(f.Result), git.QuotePath(f.Path))
		switch {
		case f.Copy != "":
			row[0].Tone, row[1].Text = ui.Bad, row[1].Text+" (the sandbox's is "+git.QuotePath(f.Copy)+")"
		case f.Result == workspace.Conflict:
			row[0].Tone, row[1].Text = ui.Bad, row[1].Text+" (the sandbox deleted it)"
		}
		rows = append(rows, row)
	}
	return append(rows, branchRows(done.Branches)...)
}

// noteApplied says what an apply has left out or replaced.
func (a *app) noteApplied(name string, done workspace.Applied) {
	a.warnOfLeftOut(name, workspace.Work{Refused: done.Refused, Reverted: done.Reverted, Stashed: done.Stashed, WorkTrees: done.WorkTrees})
	a.noteBranches(done.Branches)
	if done.Backup != "" {
		a.ui.Notef("That replaced files which git does not have; `sandbox undo` brings them back.")
	}
}
