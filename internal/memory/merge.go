package memory

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/memory/notes"
	"github.com/sandbox/sandbox/internal/merge"
)

// Merged is what another history brought into a vault.
type Merged struct {
	Head      string     `json:"head"`
	Changes   []Change   `json:"changes"`
	Conflicts []Conflict `json:"conflicts"` // those that this merge added
	Unrelated bool       `json:"unrelated"` // the two had no commit in common
}

// add extends m by a later merge.
func (m *Merged) add(next Merged) {
	m.Head, m.Unrelated, m.Conflicts = next.Head, m.Unrelated || next.Unrelated, append(m.Conflicts, next.Conflicts...)
	m.Changes = append(m.Changes, next.Changes...)
	slices.SortStableFunc(m.Changes, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	m.Changes = slices.CompactFunc(m.Changes, func(a, b Change) bool { return a.Path == b.Path })
}

// Merge merges theirs, a commit in batch or in the vault, and checks out the result.
// It only adds to the vault's history: merging a known commit changes nothing, and
// pending edits are committed first. On success the batch is kept.
func (v *Vault) Merge(ctx context.Context, batch *git.Batch, theirs git.ID, message string) (Merged, error) {
	return v.mergeWith(ctx, batch, theirs, func(ours git.ID) (git.ID, error) {
		return merge.Commits(batch, ours, theirs, mergeRules(), message)
	})
}

func mergeRules() merge.Rules {
	return merge.Rules{KindOf: kindOf, Defaults: map[string]git.ID{notes.ReadmePath: git.BlobID([]byte(notes.Readme))}}
}

// kindOf combines both sides' lines only in formats whose lines are independent, unlike JSON.
func kindOf(file string) merge.Kind {
	switch ext := strings.ToLower(path.Ext(file)); {
	case !slices.Contains([]string{".md", ".markdown", ".txt", ".log", ".csv", ".tsv", ".jsonl", ""}, ext):
		return merge.Other
	case notes.InTimeline(file), strings.HasPrefix(file, "comms/"):
		return merge.Log
	case ext == "":
		return merge.Other
	default:
		return merge.Note
	}
}

// mergeWith is Merge with a custom function that makes the merge commit from the vault's head.
func (v *Vault) mergeWith(ctx context.Context, batch *git.Batch, theirs git.ID, combine func(ours git.ID) (git.ID, error)) (Merged, error) {
	head, err := v.Repo.Head()
	if err != nil {
		return Merged{}, err
	}
	if known, err := batch.Contains(head, theirs); err != nil || known {
		return Merged{Head: git.HexOrEmpty(head)}, err
	}
	var result Merged
	err = v.Repo.Update(ctx, func(t *git.Txn) error {
		if err := v.Repo.CheckBranch(); err != nil {
			return err
		}
		// Edits that hold a secret or need a filter stay uncommitted, and the checkout leaves
		// them alone. They must not stop a sandbox that is shutting down from saving its notes.
		if _, err := v.commit(ctx, t, ""); err != nil && !errors.Is(err, ErrSecret) && !errors.Is(err, git.ErrFiltered) {
			return err
		}
		if !t.Head.IsZero() {
			history, err := batch.Compare(t.Head, theirs)
			if err != nil {
				return err
			}
			result.Unrelated = len(history.Bases) == 0
		}
		joined, err := combine(t.Head)
		if err != nil {
			return err
		}
		if err := v.checkFilters(batch, t.Head, joined); err != nil {
			return err
		}
		if err := batch.Keep(); err != nil {
			return err
		}
		changes, err := t.Checkout(joined)
		var added []string
		for _, c := range changes {
			if c.Old.IsZero() {
				added = append(added, c.Path)
			}
		}
		result.Head, result.Changes, result.Conflicts = git.HexOrEmpty(joined), changesOf(changes), conflictsAmong(added)
		return err
	})
	return result, err
}

// checkFilters refuses to check out a file that git would pass through a filter. A
// new clone has no filters set up yet.
func (v *Vault) checkFilters(batch *git.Batch, head, joined git.ID) error {
	if head.IsZero() {
		return nil
	}
	changes, err := batch.DiffCommits(head, joined)
	if err != nil {
		return err
	}
	return v.Repo.Filters().CheckCheckout(changes)
}
