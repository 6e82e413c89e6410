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

// OpenFollower opens a guest's clone, which gets its history from the host's vault
// through [Vault.Follow]. If the place is not a vault, it becomes one whose commits are by
// author, and any notes in it become the first commit.
func OpenFollower(ctx context.Context, place Place, author string) (*Vault, error) {
	dir := place.Dir
	if IsVault(dir) && exists(filepath.Join(dir, ".git", "HEAD")) {
		return Open(ctx, place)
	}
	if err := makeRepo(place); err != nil {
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
	v, err := Open(ctx, place)
	if err != nil {
		return nil, err
	}
	if _, err := v.Commit(ctx, "Adopt these notes"); err != nil && !errors.Is(err, git.ErrFiltered) {
		v.Close()
		return nil, err
	}
	return v, nil
}

// Follow moves the clone from sent, the commit that it sent to the host's vault, to
// tip, that vault's head, and reports whether it moved. admitted is the vault's copy
// of sent. Follow commits nothing and overwrites no edit: it does not move if the
// clone has a newer commit, or if tip changes a note that is being edited. Refused
// files stay, uncommitted, and masked files get their masked content. Whether or not
// it moves, it first erases what the vault has forgotten, from uncommitted edits too.
func (v *Vault) Follow(ctx context.Context, sent, admitted, tip git.ID) (moved bool, err error) {
	if sent, err = v.applyHostRules(ctx, tip, sent, admitted); err != nil {
		return false, err
	}
	// Scan outside the transaction, which blocks git. An edit that begins after this is
	// kept as a conflict copy.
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
	incoming, err := batch.DiffCommits(base, tip)
	if err != nil {
		return false, err
	}
	for _, edit := range work.Changes {
		at, isIncoming := slices.BinarySearchFunc(incoming, edit.Path, func(c git.Change, p string) int { return strings.Compare(c.Path, p) })
		if isIncoming && incoming[at].New != edit.New && !isReserved(edit.Path) {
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

// unmasked returns admitted with the masked files restored to their content in sent. A
// checkout that starts from that commit replaces the masked files but not the refused ones.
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
