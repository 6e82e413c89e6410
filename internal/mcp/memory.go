package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/memory/notes"
	"github.com/sandbox/sandbox/internal/ui"
)

const (
	defaultBudget, maxBudget = 4000, 7000 // tokens, of which the most fit in maxText
	defaultHits, maxHits     = 20, 100
	maxBacklinks             = 20
)

func (s *server) offerMemory() {
	offer(s, tool{name: "memory_context", title: "Recall what matters", effect: reads, about: `Return what to read before a task from your memory, a vault of Markdown notes that outlives the sandbox: its rules, the user's preferences, active work and the latest events. The last line says what did not fit.`}, withVault(s, memoryContext))
	offer(s, tool{name: "memory_search", title: "Search the memory", effect: reads, about: `Find the notes that have all of some words, best first, as path:line: text. Case and accents do not matter, and a word may be part of a longer one. Search before you write a new note.`}, withVault(s, memorySearch))
	offer(s, tool{name: "memory_show", title: "Read a note", effect: reads, about: `Return one note of the memory, and the lines that link to it.`}, withVault(s, memoryShow))
	offer(s, tool{name: "memory_write", title: "Write a note", effect: replaces, about: `Create a note in the memory, or replace all of it, and commit. Use it for what is true now: under entities/people, entities/projects, knowledge/facts, knowledge/procedures, knowledge/preferences, knowledge/decisions or workstreams/active.

Begin with frontmatter that has id (the file's name without .md), type and aliases, and link to other notes as [[id]]. Read a note with memory_show before you replace it. History is kept and shared, so never write a password or a key.`}, withVault(s, memoryWrite))
	offer(s, tool{name: "memory_note", title: "Record an event", effect: adds, about: `Add what has just happened to the memory's timeline, with the time, and commit. For a lasting fact, use memory_write.`}, withVault(s, memoryNote))
}

// withVault opens the sandbox's vault for the length of a call. The sandbox is
// brought up too, since its supervisor does the pulling and pushing.
func withVault[In any](s *server, do func(context.Context, *memory.Vault, In) (reply, error)) func(context.Context, In) (reply, error) {
	return func(ctx context.Context, in In) (reply, error) {
		if _, err := s.connect(ctx); err != nil {
			return reply{}, err
		}
		name := s.box.name()
		place, err := s.manager.Vault(name)
		if err != nil {
			return reply{}, err
		}
		if place.Dir == "" {
			err := errors.New("this sandbox has no memory")
			return reply{}, hint.With(err, "go on without; to give it one, `sandbox memory init` and then `sandbox up %s --restart`", name)
		}
		s.paths.know(place.Dir, "<vault>")
		v, err := memory.Open(ctx, place)
		if err != nil {
			return reply{}, err
		}
		defer v.Close()
		r, err := do(ctx, v, in)
		// The names of files have not been through the mask.
		if r.text = v.Mask(ctx, r.text); err != nil {
			err = hint.With(errors.New(v.Mask(ctx, err.Error())), "%s", v.Mask(ctx, hint.Of(err)))
		}
		return r, err
	}
}

type contextInput struct {
	Budget int `json:"budget,omitempty" jsonschema:"The most tokens to return, from 100 to 7000. Default: 4000."`
}

func memoryContext(ctx context.Context, v *memory.Vault, in contextInput) (reply, error) {
	budget := cmp.Or(in.Budget, defaultBudget)
	if budget < notes.MinBudget || budget > maxBudget {
		return reply{}, fmt.Errorf("budget is from %d to %d", notes.MinBudget, maxBudget)
	}
	index, err := v.Masked(ctx).Load()
	if err != nil {
		return reply{}, err
	}
	return reply{text: cmp.Or(plain([]byte(index.Context(budget).Text)), "The memory is empty.")}, nil
}

type searchInput struct {
	Query string `json:"query" jsonschema:"Words, with spaces between them."`
	Limit int    `json:"limit,omitempty" jsonschema:"The most notes to list, up to 100. Default: 20."`
}

func memorySearch(ctx context.Context, v *memory.Vault, in searchInput) (reply, error) {
	switch {
	case strings.TrimSpace(in.Query) == "" || len(in.Query) > maxLine:
		return reply{}, fmt.Errorf("a query is some words, of at most %d bytes", maxLine)
	case in.Limit < 0 || in.Limit > maxHits:
		return reply{}, fmt.Errorf("limit is from 1 to %d", maxHits)
	}
	hits, total, err := v.Masked(ctx).Search(in.Query, cmp.Or(in.Limit, defaultHits))
	if err != nil {
		return reply{}, err
	}
	if total == 0 {
		return say("No note has all of those words."), nil
	}
	var lines []string
	for _, hit := range hits {
		lines = append(lines, cite(hit.Place))
	}
	page, shown := number(lines, 1, false)
	if shown < total {
		page += fmt.Sprintf("[the best %d of %d notes]", shown, total)
	}
	return reply{text: page}, nil
}

func cite(p notes.Place) string { return ui.Clean(fmt.Sprintf("%s:%d: %s", p.Path, p.Line, p.Text)) }

type showInput struct {
	ID     string `json:"id" jsonschema:"The note's id, one of its aliases, or its path in the vault."`
	Offset int    `json:"offset,omitempty" jsonschema:"The first line to show, for a note that was cut."`
}

func memoryShow(ctx context.Context, v *memory.Vault, in showInput) (reply, error) {
	if len(in.ID) > maxLine {
		return reply{}, notes.ErrNoNote
	}
	index, err := v.Masked(ctx).Load()
	if err != nil {
		return reply{}, err
	}
	page, err := index.Show(in.ID)
	switch paths := hint.Detail(err); {
	case paths != "":
		return reply{}, hint.With(err, "name one by its path: %s", paths)
	case hint.Of(err) == notes.SearchHint:
		return reply{}, hint.With(err, "look for it with memory_search")
	case err != nil:
		return reply{}, err
	}
	// Whole lines, and as they are, since the client may write them back.
	lines := slices.Collect(strings.Lines(page.Text))
	first := min(max(in.Offset, 1), len(lines)+1)
	next := first
	for size := 0; next <= len(lines) && (next == first || size+len(lines[next-1]) <= maxText); next++ {
		size += len(lines[next-1])
	}
	body := shorten(strings.TrimSuffix(strings.Join(lines[first-1:next-1], ""), "\n"), maxText)
	out := []string{"==> " + ui.Clean(page.Path) + " <==", body}
	if next <= len(lines) {
		out = append(out, fmt.Sprintf("[lines %d to %d of %d; go on with offset %d]", first, next-1, len(lines), next))
	} else if len(page.Backlinks) > 0 {
		out = append(out, "", "==> Backlinks <==")
		for _, p := range page.Backlinks[:min(len(page.Backlinks), maxBacklinks)] {
			out = append(out, cite(p))
		}
		if more := len(page.Backlinks) - maxBacklinks; more > 0 {
			out = append(out, fmt.Sprintf("[cut: %d more]", more))
		}
	}
	return reply{text: strings.Join(out, "\n")}, nil
}

type noteWriteInput struct {
	Path    string `json:"path" jsonschema:"From the top of the vault, such as knowledge/facts/staging.md."`
	Content string `json:"content" jsonschema:"The whole note, in Markdown."`
	Message string `json:"message,omitempty" jsonschema:"What was learned, for the commit."`
}

func memoryWrite(ctx context.Context, v *memory.Vault, in noteWriteInput) (reply, error) {
	if err := checkText(in.Content); err != nil {
		return reply{}, err
	}
	if len(in.Message) > maxLine || strings.Contains(in.Message, "\x00") {
		return reply{}, fmt.Errorf("a message is text of at most %d bytes", maxLine)
	}
	isNew, err := v.Write(ctx, in.Path, in.Content, in.Message)
	if err != nil {
		return reply{}, err
	}
	r := say("%s %s.", wrote(isNew), in.Path)
	if index, err := v.Masked(ctx).Load(); err == nil {
		for _, p := range index.Check() {
			// A duplicate id is put down to whichever of the two sorts last.
			if (p.Path == in.Path || strings.HasSuffix(p.Message, " "+in.Path)) && len(r.warnings) < maxWarnings {
				r.warnings = append(r.warnings, v.Mask(ctx, fmt.Sprintf("%s:%d: %s", p.Path, p.Line, p.Message)))
			}
		}
	}
	return r, nil
}

type eventInput struct {
	Text string `json:"text" jsonschema:"What happened, in a sentence or a few. Link to notes as [[id]]."`
}

func memoryNote(ctx context.Context, v *memory.Vault, in eventInput) (reply, error) {
	if err := checkText(in.Text); err != nil {
		return reply{}, err
	}
	place, err := v.Note(ctx, in.Text, time.Now())
	if err != nil {
		return reply{}, err
	}
	return say("Noted at %s:%d.", place.Path, place.Line), nil
}

func checkText(text string) error {
	switch {
	case strings.TrimSpace(text) == "":
		return errors.New("the note is empty")
	case len(text) > notes.MaxText || strings.Contains(text, "\x00"):
		return fmt.Errorf("a note is text of at most %s", ui.Bytes(notes.MaxText))
	}
	return nil
}
