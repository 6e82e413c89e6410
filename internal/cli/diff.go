package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
	"github.com/sandbox/sandbox/internal/workspace"
)

// reviewOptions are the flags that diff, apply, fetch and sync share.
type reviewOptions struct {
	up     upOptions
	asJSON bool
}

// addTo takes the number of names as nameFlag does. A command with none takes paths.
func (o *reviewOptions) addTo(a *app, cmd *cobra.Command, names int) {
	cmd.GroupID = groupDaily
	if a.nameFlag(cmd, names); names == 0 {
		cmd.ValidArgsFunction = completeFiles
	}
	jsonFlag(cmd, &o.asJSON)
	trustFlag(cmd, &o.up.trust)
}

// open returns the workspace that is meant, and args as paths in it.
func (o *reviewOptions) open(a *app, cmd *cobra.Command, args []string) (*workspace.Workspace, []string, error) {
	m, target, err := a.target(nil)
	if err != nil {
		return nil, nil, err
	}
	up, err := o.up.resolve(a)
	if err != nil {
		return nil, nil, err
	}
	w, err := m.Workspace(cmd.Context(), target.Name, up)
	if err != nil {
		return nil, nil, err
	}
	paths, err := inProject(w.Dir, args)
	return w, paths, err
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
	var opts reviewOptions
	var stat, exitCode bool
	cmd := &cobra.Command{
		Use:   "diff [PATH...]",
		Short: "Show what a sandbox has changed in the project",
		Long: `Show what a sandbox has changed in its copy of the project, committed or not,
as a patch. Your own edits are not part of it.`,
		Example: "  sandbox diff\n  sandbox diff --stat -n try-a\n  sandbox exec -- make fmt && sandbox diff --exit-code",
		RunE: func(cmd *cobra.Command, args []string) error {
			w, paths, err := opts.open(a, cmd, args)
			if err != nil {
				return err
			}
			patches, changed := []workspace.Patch{}, false
			work, err := w.Diff(cmd.Context(), paths, func(p workspace.Patch) error {
				if changed = true; !stat && !opts.asJSON {
					return a.printPatch(p.Text)
				}
				p.Text = ""
				patches = append(patches, p)
				return nil
			})
			if err != nil {
				return a.explainPath(cmd, args, err)
			}
			a.warnOfLeftOut(w.Name, work)
			if len(work.Tips) > 0 {
				a.ui.Notef("%[1]s has new commits, which `sandbox fetch %[1]s` makes a branch.", w.Name)
			}
			if opts.asJSON {
				err = ui.JSON(a.ui, diffInfo{patches, len(work.Tips) > 0, listOf(work.Refused), listOf(work.Reverted), work.Stashed})
			} else {
				a.printStat(patches)
			}
			if err == nil && exitCode && changed {
				return exitError(exitFailure)
			}
			return err
		},
	}
	opts.addTo(a, cmd, 0)
	cmd.Flags().BoolVar(&stat, "stat", false, "list the files, and count the lines")
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "exit with 1 if a file has changed")
	return cmd
}

// printPatch is exact for a program, and safe for a terminal.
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
		row := ui.Row(string(p.Kind), p.Path, "binary", "")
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
	var opts reviewOptions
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
		Example: "  sandbox apply\n  sandbox apply src/parser.go docs",
		RunE: func(cmd *cobra.Command, args []string) error {
			w, paths, err := opts.open(a, cmd, args)
			if err != nil {
				return err
			}
			done, err := w.Apply(cmd.Context(), paths)
			if errors.Is(err, workspace.ErrNoPath) {
				return a.explainPath(cmd, args, err)
			}
			if opts.asJSON {
				err = cmp.Or(err, ui.JSON(a.ui, done))
			} else if rows := appliedRows(done); len(rows) > 0 {
				a.ui.Table(nil, rows)
			} else if err == nil {
				a.ui.Notef("%s has nothing to apply.", w.Name)
			}
			return a.judgeApplied(w.Name, done, err)
		},
	}
	opts.addTo(a, cmd, 0)
	return cmd
}

func appliedRows(done workspace.Applied) (rows [][]ui.Cell) {
	for _, f := range done.Files {
		row := ui.Row(string(f.Result), f.Path)
		switch {
		case f.Copy != "":
			row[0].Tone, row[1].Text = ui.Bad, f.Path+" (the sandbox's is "+f.Copy+")"
		case f.Result == workspace.Conflict:
			row[0].Tone, row[1].Text = ui.Bad, f.Path+" (the sandbox deleted it)"
		}
		rows = append(rows, row)
	}
	return append(rows, branchRows(done.Branches)...)
}

// judgeApplied fails unless all that was asked for is in place.
func (a *app) judgeApplied(name string, done workspace.Applied, err error) error {
	a.warnOfLeftOut(name, workspace.Work{Refused: done.Refused, Reverted: done.Reverted, Stashed: done.Stashed, WorkTrees: done.WorkTrees})
	if incomplete := a.noteBranches(done.Branches); incomplete != nil {
		a.ui.Warnf("%v", incomplete)
	}
	if done.Backup != "" {
		a.ui.Notef("That replaced files which git does not have; `sandbox undo` brings them back.")
	}
	paths := map[workspace.Kind][]string{}
	for _, f := range done.Files {
		paths[f.Result] = append(paths[f.Result], f.Path)
	}
	switch conflicts, busy := paths[workspace.Conflict], paths[workspace.Busy]; {
	case err != nil:
		return err
	case len(busy) > 0:
		return hint.With(fmt.Errorf("a process is still writing to %s, or git in the sandbox has left a conflict there", sandbox.Some(busy)), "apply again once that is over")
	case len(conflicts) > 0:
		err := fmt.Errorf("both sides changed %s", sandbox.Some(conflicts))
		return hint.With(err, "yours is untouched; where there is a .conflict- copy, take what you want from it, then delete it")
	default:
		return nil
	}
}
