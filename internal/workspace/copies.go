package workspace

import (
	"bytes"
	"cmp"
	"path"
	"slices"
	"sync"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/merge"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
)

// copyFinder recognises the user's untracked files under the names that the guest has given
// them. A file is a copy if it equals an untracked file. So is a new file that is mostly the whole
// text of one, or that shares over half of its text with one that the guest no longer has. Mere
// likeness to a file that is still there is no evidence: a backup is like its original,
// and a new test is like the last.
type copyFinder struct {
	// byID has the path of each version that the host wrote of an untracked file.
	byID  map[git.ID]string
	files []untrackedFile
	// sources maps each copy that has been found to its untracked file.
	sources map[string]string
}

type untrackedFile struct {
	filetree.File
	isGone bool // from the guest
	text   func() version
}

func (rv *review) newCopyFinder(r *hostRepo) copyFinder {
	f := copyFinder{byID: map[git.ID]string{}, sources: map[string]string{}}
	isDeleted := map[string]bool{}
	for _, c := range rv.differing {
		isDeleted[c.Path] = c.guest.IsZero()
	}
	for _, name := range slices.Compact(filetree.Paths(rv.versionLog)) {
		steps := rv.untrackedSteps(name)
		if len(steps) == 0 || rv.repoOf(name) != r {
			continue
		}
		for i, step := range steps {
			if step.Size > 0 && (i == 0 || steps[i-1].Stamp == byHost) {
				f.byID[step.ID] = name
			}
		}
		// A file that is still there, and whose content git has, is most likely a backup.
		if last, isGone := steps[len(steps)-1], isDeleted[name] || !filetree.Contains(rv.files, name); isGone || !r.has(last.ID) {
			f.files = append(f.files, untrackedFile{last, isGone, sync.OnceValue(func() version { return rv.texts.version(last) })})
		}
	}
	return f
}

// sourceOf returns the path of the untracked file that v was made from, or "".
func (f copyFinder) sourceOf(v version, isNew bool) (source string) {
	const maxToCompare = 100 // beyond that, only files of the same name are compared
	if source = f.byID[v.ID]; source != "" || !isNew || !v.isText {
		return source
	}
	most := len(v.data) / 2
	for _, old := range f.files {
		size := int(old.Size)
		if size <= most || size >= 2*len(v.data) || len(f.files) > maxToCompare && path.Base(old.Path) != path.Base(v.Path) {
			continue
		}
		shared := 0
		switch text := old.text(); {
		case !text.isText:
		case bytes.Contains(v.data, text.data):
			shared = size
		case old.isGone:
			shared = len(v.data) - len(merge.Subtract(v.data, text.data))
		}
		if shared > max(most, size/2) {
			source, most = old.Path, shared
		}
	}
	return source
}

// findCopies records the copies that a commit makes, so that later commits count as edits of them.
func (a *commitImport) findCopies(c git.Commit) error {
	if len(a.copies.byID) == 0 {
		return nil
	}
	changes, err := a.batch.DiffCommits(cmp.Or(c.Parents...), c.ID)
	for _, change := range changes {
		if name, inside := a.repo.ProjectPath(change.Path); inside && change.New.IsFile() {
			a.noteCopy(a.versionOf(name, change.New))
		}
	}
	return err
}

// noteCopy records v if it is a copy of an untracked file, and holds nothing that the user has committed.
func (a *commitImport) noteCopy(v version) {
	if len(a.copies.byID) == 0 {
		return
	}
	r := a.repo
	isNew := r.entryAt(r.guestBase, v.Path).IsZero()
	source := a.copies.sourceOf(v, isNew)
	switch {
	case source == "", len(a.untrackedSteps(v.Path)) > 0, !r.entryAt(a.onto, source).IsZero():
	case isNew && !r.entryAt(a.onto, v.Path).IsZero():
	case r.has(v.ID) && slices.ContainsFunc(r.filesOf(r.guestBase), func(f filetree.File) bool { return f.ID == v.ID }):
	default:
		a.copies.sources[v.Path] = source
	}
}
