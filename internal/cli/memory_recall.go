package cli

import (
	"cmp"
	"context"
	"math"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/notes"
	"github.com/sandbox/sandbox/internal/ui"
)

func (m *memoryCmd) printHits(hits []notes.Hit) {
	for _, h := range hits {
		m.ui.Resultf("%s:%d: %s", h.Path, h.Line, h.Text)
	}
}

func (m *memoryCmd) recallCmd() *cobra.Command {
	var limit uint
	cmd := &cobra.Command{
		Use:   "recall QUESTION...",
		Short: "Find the lines that answer a question",
		Long: `Print the lines that best answer a question, best first, as path:line: text.

Ask as you would ask a person. It knows word forms, dates, ids and aliases, and
prefers the newer of two events that match alike. It exits with 1 if no line
has anything to do with the question.`,
		Example: `  sandbox memory recall "Which Postgres does staging run?"
  sandbox memory recall --limit 3 what did we deploy last week`,
		Args: between(1, -1),
	}
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.Flags().UintVar(&limit, "limit", 10, "how many lines; 0 for all")
	return reporting(m, cmd, func(_ context.Context, v *memory.Vault, args []string) ([]notes.Hit, error) {
		question := strings.Join(args, " ")
		if strings.TrimSpace(question) == "" {
			return nil, hint.With(usagef("the question is empty"), "say what you want to know, or list the notes with `sandbox memory ls`")
		}
		debug.SetGCPercent(400) // little of what it allocates is garbage before it ends
		hits, err := notes.Reader{Dir: v.Dir}.Recall(question, int(min(limit, math.MaxInt32)), time.Now())
		if err == nil && len(hits) == 0 {
			err = exitError(exitFailure)
		}
		return hits, err
	}, func(hits []notes.Hit) {
		if m.printHits(hits); len(hits) == 0 {
			m.ui.Notef("No note speaks of that. Try other words, or `sandbox memory ls`.")
		}
	})
}

func (m *memoryCmd) searchCmd() *cobra.Command {
	var limit uint
	var total int
	cmd := &cobra.Command{
		Use:   "search WORDS...",
		Short: "Find the notes that have all of some words",
		Long: `Print the notes that have all the words, best first, as path:line: text. The
line is the note's best: among equal events, the newest.

Case and accents do not matter, and a word may be part of a longer one. Like
grep, it exits with 1 if there is no such note.`,
		Example: "  sandbox memory search postgres staging",
		Args:    between(1, -1),
	}
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.Flags().UintVar(&limit, "limit", 20, "how many notes; 0 for all")
	return reporting(m, cmd, func(_ context.Context, v *memory.Vault, args []string) (hits []notes.Hit, err error) {
		if hits, total, err = (notes.Reader{Dir: v.Dir}).Search(strings.Join(args, " "), int(min(limit, math.MaxInt32))); err == nil && total == 0 {
			err = exitError(exitFailure)
		}
		return hits, err
	}, func(hits []notes.Hit) {
		if m.printHits(hits); total == 0 {
			m.ui.Notef("No note has all of those words. `sandbox memory recall` needs only some, and takes a question.")
		} else if total > len(hits) {
			m.ui.Notef("The best %d of %d notes; --limit 0 lists them all.", len(hits), total)
		}
	})
}

func (m *memoryCmd) contextCmd() *cobra.Command {
	var budget int
	cmd := &cobra.Command{
		Use:   "context [TOPIC...]",
		Short: "Print what an agent should read first",
		Long: `Print what an agent should read first. The budget is shared among the README,
preferences, active workstreams, the latest events and the most linked notes.
With a topic, the notes about it get the largest share.

A long note is shortened, and the last line names those that did not fit.`,
		Example: "  sandbox memory context --budget 2000\n  sandbox memory context the billing migration",
		Args:    between(0, -1),
		PreRunE: func(*cobra.Command, []string) error {
			if budget < notes.MinBudget {
				return hint.With(usagef("a budget of %d tokens holds nothing", budget), "give at least %d", notes.MinBudget)
			}
			return nil
		},
	}
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.Flags().IntVar(&budget, "budget", 4000, "at most this many `tokens`, counted as 4 bytes each")
	return reporting(m, cmd, func(_ context.Context, v *memory.Vault, args []string) (notes.Briefing, error) {
		return notes.Reader{Dir: v.Dir}.Context(strings.Join(args, " "), budget, time.Now())
	}, func(b notes.Briefing) { m.printText(b.Text) })
}

func (m *memoryCmd) lsCmd() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls [FOLDER]",
		Aliases: []string{"list"},
		Short:   "List the notes",
		Long:    "List the notes, each with its type and title. FOLDER is one of the vault's, by\nits path or only its last name.",
		Example: "  sandbox memory ls\n  sandbox memory ls people",
		Args:    between(0, 1),
	}
	cmd.ValidArgsFunction = cobra.FixedCompletions(notes.Folders(), cobra.ShellCompDirectiveNoFileComp)
	return reporting(m, cmd, onIndex(func(index *notes.Index, args []string) ([]notes.Entry, error) {
		return index.List(strings.Join(args, ""))
	}), func(entries []notes.Entry) {
		if len(entries) == 0 {
			m.ui.Notef("No notes.")
			return
		}
		var rows [][]ui.Cell
		for _, e := range entries {
			rows = append(rows, ui.Row(e.Path, cmp.Or(e.Type, "-"), e.Title))
		}
		m.ui.Table([]string{"NOTE", "TYPE", "TITLE"}, rows)
	})
}
