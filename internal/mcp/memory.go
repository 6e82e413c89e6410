package mcp

import (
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

const maxBacklinks = 20

func (s *server) offerMemory() {
	s.offerRecall()
	offer(s, tool{name: "memory_show", title: "Read a note", effect: reads, about: `Return one note of the memory, and the lines that link to it.`}, withVault(s, s.memoryShow))
	offer(s, tool{name: "memory_write", title: "Write a note", effect: replaces, about: `Create a note in the memory, or replace all of it, and commit. Use it for what is true now: under entities/people, entities/projects, knowledge/facts, knowledge/procedures, knowledge/preferences, knowledge/decisions or workstreams/active.

Begin with frontmatter that has id (the file's name without .md), type and aliases, and link to other notes as [[id]]. To replace a note, first read all of it with memory_show: a version that you have not seen is not overwritten. History is kept and shared, so never write a password or a key.`}, withVault(s, s.memoryWrite))
	offer(s, tool{name: "memory_note", title: "Record an event", effect: adds, about: `Add what has just happened to the memory's timeline, with the time, and commit. For a lasting fact, use memory_write.`}, withVault(s, memoryNote))
}

// withVault opens the sandbox's vault for the length of a call. The sandbox is
// brought up too, since its supervisor does the pulling and pushing.
func withVault[In any](s *server, do func(context.Context, *memory.Vault, In) (reply, error)) func(context.Context, In) (reply, error) {
	return func(ctx context.Context, in In) (reply, error) {
		if _, err := s.connect(ctx); err != nil {
			return reply{}, err
		}
		name := s.box.current().Name()
		place, err := s.box.current().Vault()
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
		v.Writer = memory.NewMark(name, v.Mask(ctx, clientName(ctx)), true)
		r, err := do(ctx, v, in)
		// The names of files have not been through the mask.
		if r.text = v.Mask(ctx, r.text); err != nil {
			err = hint.With(errors.New(v.Mask(ctx, err.Error())), "%s", v.Mask(ctx, hint.Of(err)))
		}
		return r, err
	}
}

type showInput struct {
	ID     string `json:"id" jsonschema:"The note's id, one of its aliases, or its path in the vault."`
	Offset int    `json:"offset,omitempty" jsonschema:"The first line to show, for a note that was cut."`
}

func (s *server) memoryShow(ctx context.Context, v *memory.Vault, in showInput) (reply, error) {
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
	s.seen.read(page.Path, v.VersionOf(ctx, page.Text), first, next, len(lines))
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

func (s *server) memoryWrite(ctx context.Context, v *memory.Vault, in noteWriteInput) (reply, error) {
	if err := checkText(in.Content); err != nil {
		return reply{}, err
	}
	if len(in.Message) > maxLine || strings.Contains(in.Message, "\x00") {
		return reply{}, fmt.Errorf("a message is text of at most %d bytes", maxLine)
	}
	written, err := v.Write(ctx, in.Path, in.Content, in.Message, s.seen.version(in.Path))
	switch {
	case errors.Is(err, memory.ErrDeleted):
		s.seen.set(in.Path, memory.Version{})
		return reply{}, hint.With(err, "someone may have meant it to go; to make it anew all the same, repeat the call")
	case errors.Is(err, memory.ErrUnseen):
		return reply{}, hint.With(err, "read all of it with memory_show, then write it again with your changes in it")
	case err != nil:
		return reply{}, err
	}
	s.seen.set(in.Path, written.Version)
	r := say("%s %s.", wrote(written.IsNew), in.Path)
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
