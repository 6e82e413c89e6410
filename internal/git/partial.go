package git

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
)

// IsPartial reports whether the repository leaves some objects with a remote.
func (w WorkTree) IsPartial() bool {
	return slices.ContainsFunc(w.ObjectDirs(), func(dir string) bool {
		entries, _ := os.ReadDir(filepath.Join(dir, "pack"))
		return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return filepath.Ext(e.Name()) == ".promisor" })
	})
}

// findPromised records the objects that a partial clone lacks in the commits that the new ones
// build on. Only those may be missing from the new commits, so a bundle cannot refer to an
// invented object.
func (r *receiver) findPromised(ctx context.Context, tip ID) error {
	type link struct {
		id   ID
		kind plumbing.ObjectType
	}
	r.promised = map[ID]plumbing.ObjectType{}
	seen := map[link]bool{}
	for stack := []link{{tip, plumbing.CommitObject}}; len(stack) > 0 && ctx.Err() == nil; {
		next := stack[len(stack)-1]
		if stack = stack[:len(stack)-1]; seen[next] {
			continue
		}
		switch seen[next] = true; {
		case next.kind == plumbing.CommitObject:
			c, err := r.Commit(next.id)
			if err != nil {
				return err
			}
			if _, isNew := r.fresh[c.ID]; !isNew {
				stack = append(stack, link{c.Tree, plumbing.TreeObject})
				continue
			}
			for _, parent := range c.Parents {
				stack = append(stack, link{parent, plumbing.CommitObject})
			}
		case !r.Has(next.id):
			r.promised[next.id] = next.kind
		case next.kind == plumbing.TreeObject:
			entries, err := r.tree(next.id)
			if err != nil {
				return err
			}
			for _, e := range entries {
				if kind := kindOf(e.Mode); kind != plumbing.InvalidObject {
					stack = append(stack, link{e.ID, kind})
				}
			}
		}
	}
	return context.Cause(ctx)
}
