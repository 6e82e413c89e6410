package memory

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/text"
)

// Patch is a change with its content. Scripts depend on its JSON.
type Patch struct {
	Change
	git.Patch
}

// Diff returns the uncommitted edits, the changes of one commit, or the difference
// between two commits.
func (v *Vault) Diff(ctx context.Context, commits ...string) ([]Patch, error) {
	if len(commits) == 0 {
		return v.diffPending(ctx)
	}
	head, err := v.Repo.Head()
	if err != nil {
		return nil, err
	}
	to, err := v.resolve(ctx, head, commits[len(commits)-1])
	from := git.Commit{ID: firstParent(to)}
	if len(commits) > 1 && err == nil {
		from, err = v.resolve(ctx, head, commits[0])
	}
	if err != nil {
		return nil, err
	}
	changes, err := v.Repo.DiffCommits(from.ID, to.ID)
	if err != nil {
		return nil, err
	}
	return patchesOf(changes, v.Repo.Objects, func(c git.Change) ([]byte, error) { return v.Repo.Blob(c.New.ID) })
}

// DiffBy returns a writer's changes that are still in effect, which Revert would undo.
func (v *Vault) DiffBy(ctx context.Context, writer string) ([]Patch, error) {
	head, err := v.Repo.Head()
	if err != nil {
		return nil, err
	}
	batch := v.Repo.NewBatch()
	defer batch.Discard()
	plan, err := v.planRevert(ctx, batch, head, RevertOptions{By: writer})
	if err != nil {
		return nil, err
	}
	changes := slices.Clone(plan.changes)
	for i, c := range changes {
		changes[i].Old, changes[i].New = c.New, c.Old
	}
	return patchesOf(changes, batch.Objects, func(c git.Change) ([]byte, error) { return batch.Blob(c.New.ID) })
}

func (v *Vault) diffPending(ctx context.Context) ([]Patch, error) {
	status, err := v.Repo.Status(ctx)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(v.Dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return patchesOf(status.Changes, v.Repo.Objects, func(c git.Change) ([]byte, error) { return root.ReadFile(c.Path) })
}

// patchesOf reads old files from objects, and new ones with readNew.
func patchesOf(changes []git.Change, objects git.Objects, readNew func(git.Change) ([]byte, error)) ([]Patch, error) {
	patches := make([]Patch, len(changes))
	for i, change := range changesOf(changes) {
		c := changes[i]
		var before, after []byte
		var errBefore, errAfter error
		if c.Old.IsFile() {
			before, errBefore = objects.Blob(c.Old.ID)
		}
		if c.New.IsFile() {
			after, errAfter = readNew(c)
		}
		if err := errors.Join(errBefore, errAfter); err != nil {
			return nil, err
		}
		if hasNUL(before) || hasNUL(after) { // UTF-16 text has NULs too
			before, after = []byte(text.Read(before)), []byte(text.Read(after))
		}
		patches[i] = Patch{change, git.NewPatch(c, before, after, hasNUL(before) || hasNUL(after))}
	}
	return patches, nil
}

func hasNUL(data []byte) bool { return bytes.IndexByte(data, 0) >= 0 }
