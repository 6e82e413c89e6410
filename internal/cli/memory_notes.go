package cli

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/notes"
	"github.com/sandbox/sandbox/internal/text"
	"github.com/sandbox/sandbox/internal/ui"
)

// onIndex adapts a call that only reads the notes.
func onIndex[T any](call func(*notes.Index, []string) (T, error)) func(context.Context, *memory.Vault, []string) (T, error) {
	return func(_ context.Context, v *memory.Vault, args []string) (result T, err error) {
		index, err := notes.Load(v.Dir)
		if err != nil {
			return result, err
		}
		return call(index, args)
	}
}

// printText prints a note line by line, since an agent may have written anything in it.
func (m *memoryCmd) printText(s string) {
	for line := range strings.Lines(s) {
		m.ui.Resultf("%s", line)
	}
}

func (m *memoryCmd) noteCmd() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "note TEXT...",
		Short:   "Add an event to the timeline, and commit",
		Long:    "Add an event to the timeline, and commit. If TEXT is -, it is read from stdin.",
		Example: `  sandbox memory note "Moved [[staging]] to Postgres 17"`,
		Args:    between(1, -1),
	}
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	return reporting(m, cmd, func(ctx context.Context, v *memory.Vault, args []string) (notes.Place, error) {
		const longest = notes.MaxText
		event := strings.Join(args, " ")
		if event == "-" {
			data, err := interruptibly(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(m.ui.In, longest+1)) })
			if err != nil {
				return notes.Place{}, err
			}
			if event = text.Read([]byte(data)); len(data) > longest || strings.Contains(event, "\x00") {
				return notes.Place{}, hint.With(usagef("an event is text of at most %s", ui.Bytes(longest)), "save it as a file in the vault, and link to that")
			}
		}
		if strings.TrimSpace(event) == "" {
			return notes.Place{}, hint.With(usagef("the note is empty"), "say what happened")
		}
		return v.Note(ctx, event, time.Now())
	}, func(p notes.Place) { m.ui.Resultf("%s:%d", p.Path, p.Line) })
}

func (m *memoryCmd) showCmd() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "show ID",
		Short:   "Print a note and what links to it",
		Long:    "Print a note and what links to it. ID may also be an alias, or a path in the\nvault.",
		Example: "  sandbox memory show staging",
		Args:    between(1, -1),
	}
	cmd.ValidArgsFunction = oneOf(m.noteCandidates)
	return reporting(m, cmd, onIndex(func(index *notes.Index, args []string) (notes.Page, error) {
		return index.Show(strings.Join(args, " "))
	}), func(page notes.Page) {
		m.printText("==> " + page.Path + " <==\n" + page.Text)
		if len(page.Backlinks) > 0 {
			m.printText("\n==> Backlinks <==")
		}
		for _, p := range page.Backlinks {
			m.ui.Resultf("%s:%d: %s", p.Path, p.Line, p.Text)
		}
	})
}

func (m *memoryCmd) mvCmd() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mv ID NEW",
		Short: "Rename or move a note, mend the links to it, and commit",
		Long: `Rename or move a note, mend the links to it, and commit.

NEW is a new id, or a path or folder from the top of the vault. The note's id,
and a workstream's status, follow.`,
		Example: "  sandbox memory mv staging staging-eu\n  sandbox memory mv migration workstreams/completed/",
		Args:    between(2, 2),
	}
	cmd.ValidArgsFunction = oneOf(m.noteCandidates)
	return reporting(m, cmd, func(ctx context.Context, v *memory.Vault, args []string) (memory.Moved, error) {
		return v.Move(ctx, args[0], args[1])
	}, func(moved memory.Moved) {
		m.ui.Notef("Moved %s to %s and mended %s.", moved.From, moved.To, ui.Count(moved.Links, "link"))
	})
}

func (m *memoryCmd) checkCmd() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:     "check",
		Short:   "Report broken links, duplicate ids, bad frontmatter and conflicts",
		Long:    "Report by path:line where the vault breaks its rules, and if so exit with 1.",
		Example: "  sandbox memory check --all",
		Args:    between(0, 0),
	}
	cmd.Flags().BoolVar(&all, "all", false, "list every problem, not just the first of each kind")
	return reporting(m, cmd, onIndex(func(index *notes.Index, _ []string) ([]notes.Problem, error) {
		problems := index.Check()
		if len(problems) > 0 {
			return problems, exitError(exitFailure)
		}
		return problems, nil
	}), func(problems []notes.Problem) {
		const few = 10
		if len(problems) == 0 {
			m.ui.Notef("No problems.")
		}
		for rest := problems; len(rest) > 0; {
			n := slices.IndexFunc(rest, func(p notes.Problem) bool { return p.Kind != rest[0].Kind })
			if n < 0 {
				n = len(rest)
			}
			m.ui.Resultf("%s (%d)", strings.ReplaceAll(string(rest[0].Kind), "-", " "), n)
			for i, p := range rest[:n] {
				if i == few && !all {
					m.ui.Resultf("  and %d more; --all lists them", n-few)
					break
				}
				m.ui.Resultf("  %s:%d: %s", p.Path, p.Line, p.Message)
			}
			rest = rest[n:]
		}
	})
}

func (m *memoryCmd) rollupCmd() *cobra.Command {
	var options memory.RollupOptions
	cmd := &cobra.Command{
		Use:   "rollup",
		Short: "Fold old timeline entries upward, and commit",
		Long: `Fold old timeline entries upward, and commit: raw into hourly after a day, daily
after a week, weekly after a month, and monthly after half a year.

Every line is kept, unless --summarise names a shell command. That gets the
entries for one note on stdin, and what it prints stands for them.`,
		Example: "  sandbox memory rollup\n  sandbox memory rollup --summarise 'claude -p \"Summarise these events\"'",
		Args:    between(0, 0),
	}
	cmd.Flags().StringVar(&options.Summarise, "summarise", "", "the `command` that summarises entries")
	cmd.Flags().StringVar(&options.Summarise, "summarize", "", "")
	cmd.Flags().Lookup("summarize").Hidden = true
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "only say what would be folded")
	return reporting(m, cmd, func(ctx context.Context, v *memory.Vault, _ []string) (memory.RolledUp, error) {
		options.Now = time.Now()
		return v.Rollup(ctx, options)
	}, func(r memory.RolledUp) {
		for _, f := range r.Folds {
			m.ui.Resultf("%s <- %s", f.Into, ui.Count(len(f.From), "note"))
		}
		if len(r.Folds) == 0 {
			m.ui.Notef("Nothing is old enough to fold.")
		}
		if len(r.Undated) > 0 {
			m.ui.Warnf("left %s, such as %s: only a name that starts with a date can be folded", ui.Count(len(r.Undated), "note"), r.Undated[0])
		}
	})
}

func (m *memoryCmd) graphCmd() *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:     "graph",
		Short:   "Write an HTML page of the notes and their links",
		Long:    "Write one HTML page of the notes and their links. It holds the text of every\nnote, and needs no network.",
		Example: "  xdg-open \"$(sandbox memory graph)\"",
		Args:    between(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			graph := onIndex(func(index *notes.Index, _ []string) ([]byte, error) { return index.Graph() })
			page, err := withVault(cmd.Context(), m, func(v *memory.Vault) ([]byte, error) {
				// It holds every note, so by default it stays where neither repository takes it up.
				output = cmp.Or(output, filepath.Join(v.Dir, memory.GraphFile))
				return graph(cmd.Context(), v, nil)
			})
			if err != nil {
				return err
			}
			if output == "-" {
				_, err = m.ui.Out.Write(page)
				return err
			}
			if err := os.WriteFile(output, page, 0o666); err != nil {
				return hint.With(err, "name another file with --output")
			}
			m.ui.Resultf("%s", output)
			return nil
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "the `file` to write, or - for stdout (default: "+memory.GraphFile+" in the vault)")
	completeFlags(cmd, completeFiles, "output")
	return cmd
}
