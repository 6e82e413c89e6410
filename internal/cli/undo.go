package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
	"github.com/sandbox/sandbox/internal/undo"
)

type undoOptions struct {
	list, all bool
	id        string
	stop      sandbox.StopOptions
}

func newUndoCmd(a *app) *cobra.Command {
	var opts undoOptions
	cmd := &cobra.Command{
		Use:     "undo [NAME]",
		Short:   "Reverse the latest apply, --out, rm, reset or snapshot restore",
		GroupID: groupState,
		Long: `Reverse the latest apply, --out, rm, reset or snapshot restore of this project,
or of the sandbox NAME. Each further undo goes one step further back, and none
destroys later work. What those commands replace is kept for 7 days, in at most
20 GiB, or until "sandbox prune".`,
		Example: "  sandbox undo\n  sandbox undo --list\n  sandbox rm big && sandbox undo big",
		Args:    between(0, 1),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.undo(cmd.Context(), args, opts) },
	}
	// A sandbox that was removed is the likeliest to be meant, so names come from the entries.
	a.nameFlagWith(cmd, 1, a.undoNameCandidates)
	cmd.Flags().BoolVar(&opts.list, "list", false, "show what can be undone, latest first")
	cmd.Flags().BoolVar(&opts.all, "all", false, "with --list, show that of every project")
	cmd.Flags().StringVar(&opts.id, "id", "", "undo the entry with this `ID` instead of the latest")
	completeFlags(cmd, anyOf(a.undoIDCandidates), "id")
	a.trustFlag(cmd)
	noSaveFlag(cmd, &opts.stop.NoSave)
	return a.jsonFlag(cmd)
}

// undoInfo describes an entry. Scripts depend on its JSON.
type undoInfo struct {
	ID      string    `json:"id"`
	Kind    undo.Kind `json:"kind"`
	Sandbox string    `json:"sandbox"`
	Project string    `json:"project"`
	Time    time.Time `json:"time"`
	Expires time.Time `json:"expires"`
	Summary string    `json:"summary"`
	Size    int64     `json:"size_bytes"`
	// ByUndo marks what an undo has displaced, which only --id brings back.
	ByUndo bool `json:"by_undo"`
}

func describeUndo(e undo.Entry) undoInfo {
	return undoInfo{e.ID(), e.Kind, e.Sandbox, e.Project, e.Time, e.Time.Add(undo.MaxAge), e.Summary, e.Size(), e.ByUndo}
}

func (a *app) undo(ctx context.Context, args []string, opts undoOptions) error {
	isNamed := len(args) > 0 || a.name != ""
	switch {
	case opts.all && (!opts.list || isNamed):
		return usagef("--all needs --list, and cannot be combined with a name")
	case opts.id != "" && (opts.list || isNamed):
		return usagef("--id cannot be combined with --list or a name")
	}
	m, err := a.manager()
	if err != nil {
		return err
	}
	s, err := a.find(args)
	var entry undo.Entry
	switch {
	case err != nil:
	case opts.all:
		a.listUndoable(m.Undoable(), opts)
	case opts.list:
		a.listUndoable(s.Undoable(), opts)
	case opts.id != "":
		entry, err = m.UndoableByID(opts.id)
	default:
		entry, err = s.LatestUndoable()
	}
	if err != nil || opts.list {
		return err
	}
	info := describeUndo(entry)
	done, err := m.Undo(ctx, entry, opts.stop)
	if done.Sandbox != "" && !asJSON(a, undoneInfo{done, info}) {
		a.reportUndone(entry, done)
	}
	return err
}

type undoneInfo struct {
	sandbox.Undone
	Entry undoInfo `json:"undone"`
}

func (a *app) reportUndone(e undo.Entry, done sandbox.Undone) {
	switch {
	case e.Kind == undo.Remove && done.Sandbox != e.Sandbox:
		a.ui.Notef("%s is back as %s, since another sandbox has its name now.", e.Sandbox, done.Sandbox)
	case e.Kind == undo.Remove:
		a.ui.Notef("%s is back.", done.Sandbox)
	case e.Kind == undo.Reset || e.Kind == undo.Restore:
		a.ui.Notef("%s is back at %s.", done.Sandbox, ui.Clean(e.Summary))
	case done.Files.Pending:
		a.ui.Notef("Undid the apply of %s, which is pending in %s again.", e.Summary, done.Sandbox)
	case len(done.Files.Restored) > 0:
		a.ui.Notef("Restored %s. Since %s is gone, its versions are in %s.", sandbox.Some(done.Files.Restored), e.Sandbox, done.Files.Displaced)
	default:
		a.ui.Notef("Nothing that %s brought was left to take back.", e.Sandbox)
	}
	if done.Displaced != "" {
		a.ui.Notef("What that has replaced is kept too: `sandbox undo --id %s` brings it back.", done.Displaced)
	}
}

func (a *app) listUndoable(entries []undo.Entry, opts undoOptions) {
	infos := []undoInfo{}
	for _, e := range entries {
		infos = append(infos, describeUndo(e))
	}
	if asJSON(a, infos) {
		return
	}
	if len(infos) == 0 {
		a.ui.Notef("There is nothing to undo.")
		return
	}
	header, rows := []string{"ID", "WHEN", "KIND", "SANDBOX", "SIZE", "KEPT"}, [][]ui.Cell{}
	if opts.all {
		header = append(header, "PROJECT")
	}
	for _, i := range infos {
		row := ui.Row(i.ID, ui.Ago(i.Time), string(i.Kind), i.Sandbox, ui.Bytes(i.Size), i.Summary, cmp.Or(i.Project, "-"))
		rows = append(rows, row[:len(header)])
	}
	a.ui.Table(header, rows)
}

func (a *app) undoable() []undo.Entry {
	m, err := a.manager()
	if err != nil {
		return nil
	}
	return m.Undoable()
}

func (a *app) undoNameCandidates(context.Context) (found []candidate) {
	seen := map[string]bool{}
	for _, e := range a.undoable() {
		if !seen[e.Sandbox] && !e.ByUndo {
			seen[e.Sandbox] = true
			found = append(found, candidate{e.Sandbox, string(e.Kind) + ", " + ui.Ago(e.Time)})
		}
	}
	return found
}

func (a *app) undoIDCandidates(context.Context) (found []candidate) {
	for _, e := range a.undoable() {
		found = append(found, candidate{e.ID(), string(e.Kind) + " of " + e.Sandbox + ", " + ui.Ago(e.Time)})
	}
	return found
}
