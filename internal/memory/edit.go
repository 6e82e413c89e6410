package memory

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory/notes"
	"github.com/sandbox/sandbox/internal/text"
)

// apply commits edits and then checks the commit out, so a kill leaves all of them
// or none. The caller must have committed any pending edits.
func (v *Vault) apply(ctx context.Context, t *git.Txn, edits notes.Edits, message string) error {
	if len(edits.Moves)+len(edits.Writes) == 0 {
		return nil
	}
	batch := v.Repo.NewBatch()
	defer batch.Discard()
	batch.Author, batch.Committer = v.Writer.Identity(), v.Writer.Identity()
	entries := map[string]git.Entry{}
	for from, to := range edits.Moves {
		if entries[to] = t.Entry(from); entries[to].IsZero() {
			return hint.With(fmt.Errorf("the vault's git ignores %s", from), "move it by hand, or take it out of .gitignore")
		}
		entries[from] = git.Entry{}
	}
	for p, data := range edits.Writes {
		e := cmp.Or(entries[p], t.Entry(p))
		if e.IsZero() && exists(filepath.Join(v.Dir, p)) {
			continue // the file is ignored, and a rewritten link is no reason to commit it
		}
		id, err := batch.PutBlob(data)
		if err != nil {
			return err
		}
		entries[p] = git.Entry{Mode: cmp.Or(e.Mode, filemode.Regular), ID: id}
	}
	return v.commitEntries(ctx, t, batch, entries, message)
}

// commitEntries is apply for files that batch or the vault holds already.
func (v *Vault) commitEntries(ctx context.Context, t *git.Txn, batch *git.Batch, entries map[string]git.Entry, message string) error {
	head, err := batch.CommitEdits(t.Head, entries, message)
	if err != nil {
		return err
	}
	changes, err := batch.DiffCommits(t.Head, head)
	if err != nil {
		return err
	}
	if err := v.Repo.Filters().CheckEdit(changes); err != nil {
		return err
	}
	if err := v.secretSet(ctx).check(batch.Objects, changes, message); err != nil {
		return err
	}
	if err := batch.Keep(); err != nil {
		return err
	}
	_, err = t.Checkout(head)
	return err
}

// Note appends an event to the timeline, commits, and returns the event's location.
func (v *Vault) Note(ctx context.Context, event string, now time.Time) (notes.Place, error) {
	place := notes.Place{Path: notes.EventPath(now), Text: event}
	err := v.Repo.Update(ctx, func(t *git.Txn) error {
		if _, err := v.commit(ctx, t, ""); err != nil {
			return err
		}
		var old []byte
		var err error
		if e := t.Entry(place.Path); e.IsFile() {
			if old, err = v.Repo.Blob(e.ID); err != nil {
				return err
			}
		} else if exists(filepath.Join(v.Dir, place.Path)) {
			return hint.With(fmt.Errorf("%s is ignored, or is not a file", place.Path), "move it away, or take it out of .gitignore")
		}
		var data []byte
		data, place.Line = notes.AddEvent(old, now, event)
		return v.apply(ctx, t, notes.Edits{Writes: map[string][]byte{place.Path: data}}, noteSubject(event))
	})
	return place, err
}

// noteSubject truncates only between words, since the secret check would miss a truncated secret.
func noteSubject(event string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(event), "\n")
	subject := "Note:"
	for word := range strings.FieldsSeq(line) {
		if utf8.RuneCountInString(subject+" "+word) > 72 {
			return subject + " …"
		}
		subject += " " + word
	}
	return subject
}

// Moved is the result of Move.
type Moved struct {
	From  string `json:"from"`
	To    string `json:"to"`
	Links int    `json:"links"` // the number of links rewritten
}

// Move renames a note as [notes.Index.Move] plans it, in a commit of its own.
func (v *Vault) Move(ctx context.Context, name, destination string) (moved Moved, err error) {
	err = v.Repo.Update(ctx, func(t *git.Txn) error {
		if _, err := v.commit(ctx, t, ""); err != nil {
			return err
		}
		index, err := notes.Load(v.Dir)
		if err != nil {
			return err
		}
		from, to, edits, err := index.Move(name, destination)
		if err != nil {
			return err
		}
		moved = Moved{from, to, edits.Links}
		return v.apply(ctx, t, edits, "Move "+from+" to "+to)
	})
	return moved, err
}

// RollupOptions say how to roll up the timeline.
type RollupOptions struct {
	Now    time.Time
	DryRun bool
	// Summarise is a shell command that reads entries on stdin and prints their summary.
	// Without one, every line is kept.
	Summarise string
}

// RolledUp is the result of Rollup.
type RolledUp struct {
	Folds   []notes.Fold `json:"folds"`
	Undated []string     `json:"undated"` // skipped, since their names have no date
}

// Rollup merges old timeline notes into notes for longer periods, in a commit of its own.
func (v *Vault) Rollup(ctx context.Context, options RollupOptions) (result RolledUp, err error) {
	summaries := map[[2]string]string{}
	var summarise func(into, entries string) (string, error)
	if options.Summarise != "" {
		summarise = func(into, entries string) (summary string, err error) {
			if summary = summaries[[2]string{into, entries}]; summary == "" {
				summary, err = v.runSummariser(ctx, options.Summarise, into, entries)
				summaries[[2]string{into, entries}] = summary
			}
			return summary, err
		}
	}
	plan := func() (notes.Edits, error) {
		index, err := notes.Load(v.Dir)
		if err != nil {
			return notes.Edits{}, err
		}
		folds, undated := index.Folds(options.Now)
		if result = (RolledUp{folds, append([]string{}, undated...)}); options.DryRun {
			return notes.Edits{}, nil
		}
		return index.Rollup(folds, summarise)
	}
	// A model can take minutes, so the summaries are made before the vault is locked.
	if _, err := plan(); err != nil || options.DryRun || len(result.Folds) == 0 {
		return result, err
	}
	err = v.Repo.Update(ctx, func(t *git.Txn) error {
		if _, err := v.commit(ctx, t, ""); err != nil {
			return err
		}
		edits, err := plan()
		if err != nil {
			return err
		}
		return v.apply(ctx, t, edits, "Roll up the timeline")
	})
	return result, err
}

func (v *Vault) runSummariser(ctx context.Context, command, into, entries string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "sh", "-c", command)
	cmd.Dir, cmd.Env = v.Env.WorkDir, append(slices.Clip(v.Env.Vars), "SANDBOX_ROLLUP_INTO="+into)
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = strings.NewReader(entries), &stderr, time.Second
	out, err := cmd.Output()
	if err == nil && len(bytes.TrimSpace(out)) == 0 {
		err = errors.New("it printed nothing")
	}
	if err != nil {
		err = hint.WithDetail(fmt.Errorf("summarising for %s failed: %w", into, err), stderr.String())
		return "", hint.With(err, "the command must read entries on stdin and print their summary; nothing was changed")
	}
	return text.Read(out), nil
}
