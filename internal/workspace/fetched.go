package workspace

import (
	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

// openRepoAt opens the repository of a Branch.
func (w *Workspace) openRepoAt(folder string) (*hostRepo, error) {
	tree, _ := git.WorkTreeAround(w.Dir+"/"+folder, w.Getenv)
	return openRepo(filetree.Repo{WorkTree: tree})
}

// LacksBranch reports whether the repository in that folder is known not to have the branch.
func (w *Workspace) LacksBranch(folder, name string) bool {
	r, err := w.openRepoAt(folder)
	defer r.close()
	return err == nil && r.refs[protocol.BranchPrefix+name] == ""
}

// CountLines returns what merging a fetched branch would change, as `git diff --stat HEAD...BRANCH` does.
// A file that is binary or too large to compare has no lines.
func (w *Workspace) CountLines(b Branch) (insertions, deletions int, _ error) {
	r, err := w.openRepoAt(b.Repo)
	if err != nil {
		return 0, 0, err
	}
	defer r.close()
	tip := git.IDOrZero(b.Commit)
	if !r.has(tip) {
		return 0, 0, errNoHistory
	}
	changes, err := r.store().DiffCommits(r.mergeBase(r.commit, tip), tip)
	read := func(e git.Entry) ([]byte, bool) {
		if e.IsZero() {
			return nil, true
		}
		if size, err := r.store().BlobSize(e.ID); err != nil || size > filetree.MaxText {
			return nil, false
		}
		data, err := r.store().Blob(e.ID)
		return data, err == nil && isText(data)
	}
	for _, c := range changes {
		before, wasText := read(c.Old)
		after, isText := read(c.New)
		patch := git.NewPatch(c, before, after, !wasText || !isText)
		insertions, deletions = insertions+patch.Insertions, deletions+patch.Deletions
	}
	return insertions, deletions, err
}
