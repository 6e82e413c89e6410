package memory

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/git"
)

// OpenFollower opens a vault that takes its history from another by
// [Vault.Follow]. If dir is no vault, it becomes one whose commits are by author,
// and whatever notes are there become the first.
func OpenFollower(ctx context.Context, dir, author string) (*Vault, error) {
	if IsVault(dir) && exists(filepath.Join(dir, ".git", "HEAD")) {
		return Open(ctx, Place{Dir: dir})
	}
	if err := makeRepo(dir); err != nil {
		return nil, err
	}
	file := filepath.Join(dir, ".git", "config")
	settings, err := os.ReadFile(file)
	if err == nil && !strings.Contains(string(settings), "[user]") {
		err = durable.WriteFile(file, fmt.Appendf(settings, "[user]\n\tname = %s\n\temail = %[1]s@sandbox.invalid\n", author), 0o644)
	}
	if err != nil {
		return nil, err
	}
	if err := updateState(ctx, dir, func(*state) {}); err != nil {
		return nil, err
	}
	v, err := Open(ctx, Place{Dir: dir})
	if err != nil {
		return nil, err
	}
	if _, err := v.Commit(ctx, "Adopt these notes"); err != nil && !errors.Is(err, git.ErrFiltered) {
		v.Close()
		return nil, err
	}
	return v, nil
}

// Follow moves from the commit sent to tip, the head of a vault that has admitted
// it, and reports whether it did. It commits nothing and overwrites no edit: it
// stays put if there is a newer commit, or if tip changes a note that is being
// edited. Files that were refused stay, uncommitted, and those that were masked
// take their masked form. What that vault has forgotten goes first, from pending
// edits too, and whether or not it moves.
func (v *Vault) Follow(ctx context.Context, sent, admitted, tip git.ID) (moved bool, err error) {
	if sent, err = v.hearLeader(ctx, tip, sent, admitted); err != nil {
		return false, err
	}
	// Outside the transaction, which makes git wait while it lasts. An edit that
	// begins after this is kept as a conflict copy.
	work, err := v.Repo.Status(ctx)
	if err != nil {
		return false, err
	}
	batch := v.Repo.NewBatch()
	defer batch.Discard()
	base, err := unmasked(batch, v.Repo.Filters(), sent, admitted)
	if err != nil {
		return false, err
	}
	arriving, err := batch.DiffCommits(base, tip)
	if err != nil {
		return false, err
	}
	for _, edit := range work.Changes {
		at, arrives := slices.BinarySearchFunc(arriving, edit.Path, func(c git.Change, p string) int { return strings.Compare(c.Path, p) })
		if arrives && arriving[at].New != edit.New && !isReserved(edit.Path) {
			return false, nil
		}
	}
	err = v.Repo.UpdateUnasked(ctx, func(t *git.Txn) error {
		if moved = t.Head == sent; !moved {
			return nil
		}
		if err := batch.Keep(); err != nil {
			return err
		}
		if err := t.Reset(base); err != nil {
			return err
		}
		_, err := t.Checkout(tip)
		return err
	})
	return moved, err
}

// unmasked returns admitted with the files that were masked as they were sent.
// A checkout that starts from it replaces them, and not those that were refused.
func unmasked(batch *git.Batch, filters *git.Filters, sent, admitted git.ID) (git.ID, error) {
	changes, err := batch.DiffCommits(admitted, sent)
	edits := map[string]git.Entry{}
	for _, c := range changes {
		if !isRefused(c, filters) {
			edits[c.Path] = c.New
		}
	}
	if err != nil || len(edits) == 0 {
		return admitted, err
	}
	return batch.CommitEdits(admitted, edits, "Keep the notes as they were written")
}
