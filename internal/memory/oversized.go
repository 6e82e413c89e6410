package memory

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/sandbox/sandbox/internal/git"
)

// WithoutOversized runs send, which bundles the vault's history. If that fails
// because git has committed an oversized file, it removes the file from the commits
// and runs send again. It returns such files, which stay in the work tree.
//
// No bundle has ever held those commits, so no other vault can have them.
func (v *Vault) WithoutOversized(ctx context.Context, send func() error) (leftOut []string, err error) {
	if err = send(); !errors.Is(err, git.ErrLimit) {
		return nil, err
	}
	failed := v.Repo.Update(ctx, func(t *git.Txn) (err error) {
		leftOut, err = v.dropOversized(ctx, t)
		return err
	})
	if failed != nil || len(leftOut) == 0 {
		return nil, errors.Join(err, failed)
	}
	return leftOut, send()
}

// dropOversized rewrites the branch without the changes that made a file oversized.
// Git's reflog still leads to the original commits.
func (v *Vault) dropOversized(ctx context.Context, t *git.Txn) ([]string, error) {
	history, err := v.Repo.Compare(t.Head, git.ID{})
	if err != nil {
		return nil, err
	}
	batch := v.Repo.NewBatch()
	defer batch.Discard()
	copies, dropped := map[git.ID]git.ID{}, map[string]bool{}
	for _, step := range history.Ahead {
		c, err := v.Repo.Commit(step.ID)
		if err != nil {
			return nil, err
		}
		for i, parent := range c.Parents {
			c.Parents[i] = copies[parent]
		}
		changes, err := batch.DiffCommits(firstParent(c), c.ID)
		if err = errors.Join(err, context.Cause(ctx)); err != nil {
			return nil, err
		}
		edits := map[string]git.Entry{}
		for _, change := range changes {
			if change.New.IsFile() && v.Repo.IsOversized(change.New.ID) {
				edits[change.Path], dropped[change.Path] = change.Old, true
			}
		}
		if copies[c.ID] = c.ID; len(edits) == 0 && slices.Equal(c.Parents, step.Parents) {
			continue
		}
		if c.Tree, err = batch.EditTree(c.Tree, edits); err != nil {
			return nil, err
		}
		if copies[c.ID], err = batch.PutCopy(c); err != nil {
			return nil, err
		}
	}
	if err := batch.Keep(); err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(dropped)), t.Reset(copies[t.Head])
}
