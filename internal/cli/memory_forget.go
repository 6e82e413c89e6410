package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/notes"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/text"
	"github.com/sandbox/sandbox/internal/ui"
)

// forgetRun is one `sandbox memory forget`.
type forgetRun struct {
	*memoryCmd
	note        string
	texts       []string
	yes, dryRun bool
}

func (m *memoryCmd) forgetCmd() *cobra.Command {
	run := forgetRun{memoryCmd: m}
	cmd := &cobra.Command{
		Use:   "forget [ID]",
		Short: "Erase a note or a text, from all history and the remote too",
		Long: `Erase a note, or every line that holds a text, from the notes, all of their
history, the remote and running sandboxes. It shows what would go, and asks.

Other clones erase it when they next push or pull, and keep their own new notes.
Nothing brings it back. To delete a note and keep its history, remove its file.`,
		Example: "  sandbox memory forget alice\n  sandbox memory forget --match \"12 Rose Lane\" --dry-run\n  sandbox memory forget --match - --yes <texts.txt",
		Args:    between(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if run.note = strings.Join(args, ""); (run.note == "") == (len(run.texts) == 0) {
				return hint.With(usagef("forget takes either a note or --match"), "give one, as in `sandbox memory forget --match TEXT`")
			}
			if err := run.readTexts(cmd.Context()); err != nil {
				return err
			}
			result, err := withVault(cmd.Context(), m, func(v *memory.Vault) (*sandbox.Forgotten, error) { return run.forget(cmd.Context(), v) })
			if result != nil {
				asJSON(m.app, result)
			}
			return err
		},
	}
	cmd.ValidArgsFunction = oneOf(m.noteCandidates)
	cmd.Flags().StringArrayVar(&run.texts, "match", nil, "erase every line that holds this `text`, in any case; repeat it for more, or give - to read them from stdin")
	completeFlags(cmd, cobra.NoFileCompletions, "match")
	cmd.Flags().BoolVarP(&run.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&run.dryRun, "dry-run", false, "list what would go, and change nothing")
	m.jsonFlag(cmd)
	return cmd
}

// readTexts keeps a secret out of the shell's history and the list of processes.
func (r *forgetRun) readTexts(ctx context.Context) error {
	at := slices.Index(r.texts, "-")
	if at < 0 {
		return nil
	}
	input, err := r.readHidden(ctx, "Text to forget", notes.MaxText)
	if err != nil {
		return err
	}
	lines := strings.FieldsFunc(text.Read([]byte(input)), func(c rune) bool { return c == '\n' || c == '\r' })
	if r.texts = slices.Replace(r.texts, at, at+1, lines...); len(lines) == 0 {
		return hint.With(errors.New("stdin holds no text to forget"), "give one on each line")
	}
	return nil
}

func (r *forgetRun) forget(ctx context.Context, v *memory.Vault) (*sandbox.Forgotten, error) {
	opts := sandbox.ForgetOptions{Note: r.note, Texts: r.texts, Found: r.renderFound}
	opts.Attend = func(title string) (memory.SyncOptions, func()) { return r.attended(ctx, title, memory.SyncOptions{}) }
	if !r.dryRun && (r.yes || r.canAsk()) {
		opts.Confirm = func() bool { return r.yes || r.confirm(ctx, "Erase it for good?") }
	}
	result, err := r.caller().Forget(ctx, v, opts)
	switch {
	case result == nil:
		return nil, err
	case opts.Confirm == nil && !r.dryRun && !result.IsEmpty():
		return result, hint.With(errors.New("nothing was erased, since there is no terminal to ask at"), "add --yes")
	case result.Erased:
		r.ui.Notef("Erased it from %s and its history.", v.Dir)
	}
	if len(result.Sandboxes) > 0 {
		r.ui.Notef("It is gone from the memory of %s.", strings.Join(result.Sandboxes, ", "))
	}
	if result.Remote != "" {
		r.ui.Notef("It is gone from %s.", result.Remote)
	}
	if len(result.Unreached) > 0 {
		r.ui.Notef("It may still be in:")
	}
	for _, place := range result.Unreached {
		r.ui.Notef("  - %s", place)
	}
	return result, err
}

func (r *forgetRun) renderFound(found memory.Forgetting) {
	if len(found.Unsearched) > 0 {
		r.ui.Warnf("a git filter hides the history of %s, such as %s; forget such a file whole", ui.Count(len(found.Unsearched), "file"), found.Unsearched[0])
	}
	if len(found.Skipped) > 0 {
		r.ui.Warnf("the search passed over %s that no commit can hold, such as %s; check such a file yourself", ui.Count(len(found.Skipped), "file"), ui.Clean(found.Skipped[0]))
	}
	if found.IsEmpty() {
		r.ui.Notef("The notes and their history hold none of it.")
		return
	}
	if !r.json.isOn {
		for _, file := range found.Files {
			what := "every version of it, in the history"
			if file.Present {
				what = "the whole file"
			}
			r.ui.Resultf("%s: %s", ui.Clean(file.Path), what)
		}
		for _, line := range found.Lines {
			place := "in the history"
			if line.Line > 0 {
				place = fmt.Sprint(line.Line)
			}
			r.ui.Resultf("%s:%s: %s", ui.Clean(line.Path), place, ui.Clean(line.Text))
		}
	}
	r.ui.Notef("That is %s and %s, with the message of %s.",
		ui.Count(len(found.Files), "whole file"), ui.Count(len(found.Lines), "line"), ui.Count(found.Commits, "commit"))
	if len(found.Related) > 0 {
		r.ui.Notef("Its copies and the files in its folder stay, unless you forget each:")
		for _, path := range found.Related {
			r.ui.Notef("  - %s", ui.Clean(path))
		}
	}
	if len(found.Links) > 0 {
		r.ui.Notef("Links to it stay, in %s such as %s:%d; --match erases those.", ui.Count(len(found.Links), "line"), found.Links[0].Path, found.Links[0].Line)
	}
}
