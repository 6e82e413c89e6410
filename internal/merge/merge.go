// Package merge merges two git histories without user input and without dropping a
// line. In a conflict, their version stays in place and ours is kept beside it as a
// conflict copy (see [git.ConflictPath]).
package merge

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/text"
)

// Rules is what a merge must know about the files.
type Rules struct {
	// KindOf selects how the file at path is merged.
	KindOf func(path string) Kind
	// Defaults holds the files that a new vault starts with. If both sides added such a
	// file, an edited version wins over the default one.
	Defaults map[string]git.ID
}

// Commits returns a commit that contains both ours and theirs: one of the two if it
// contains the other, else a new merge commit in batch. The histories need not be related.
func Commits(batch *git.Batch, ours, theirs git.ID, rules Rules, message string) (git.ID, error) {
	if ours.IsZero() || theirs.IsZero() {
		return cmp.Or(ours, theirs), nil
	}
	history, err := batch.Compare(ours, theirs)
	switch {
	case err != nil:
		return git.ID{}, err
	case slices.Contains(history.Bases, theirs):
		return ours, nil
	case slices.Contains(history.Bases, ours):
		return theirs, nil
	}
	// Several bases are themselves merged first, as in git's recursive strategy.
	var base git.ID
	for _, other := range history.Bases {
		if base, err = Commits(batch, base, other, rules, "Join merge bases"); err != nil {
			return git.ID{}, err
		}
	}
	m := merger{batch: batch, rules: rules, edits: map[string]git.Entry{}}
	tree, err := m.trees(base, ours, theirs)
	if err != nil {
		return git.ID{}, err
	}
	return batch.PutCommit(tree, message, ours, theirs)
}

// merger expresses our changes as edits to their tree.
type merger struct {
	batch *git.Batch
	rules Rules
	edits map[string]git.Entry
}

// side is one history's changes since the base, by path.
type side map[string]git.Change

func (m *merger) side(base, tip git.ID) (side, error) {
	changes, err := m.batch.DiffCommits(base, tip)
	s := make(side, len(changes))
	for _, c := range changes {
		s[c.Path] = c
	}
	return s, err
}

func (m *merger) trees(base, ourTip, theirTip git.ID) (git.ID, error) {
	ours, err := m.side(base, ourTip)
	if err != nil {
		return git.ID{}, err
	}
	theirs, err := m.side(base, theirTip)
	if err != nil {
		return git.ID{}, err
	}
	var conflicting []string
	for p, c := range ours {
		if other, both := theirs[p]; !both {
			m.edits[p] = c.New
		} else if other.New != c.New {
			conflicting = append(conflicting, p)
		}
	}
	slices.Sort(conflicting)
	ourAdds, theirAdds := ours.addedAlone(theirs), theirs.addedAlone(ours)
	for _, p := range conflicting {
		old, our, their := ours[p].Old, ours[p].New, theirs[p].New
		switch {
		case our.IsZero():
			err = m.editedAndRemoved(p, old, their, &ourAdds)
		case their.IsZero():
			err = m.editedAndRemoved(p, old, our, &theirAdds)
		case old.IsZero() && m.rules.Defaults[p] == our.ID:
		case old.IsZero() && m.rules.Defaults[p] == their.ID:
			m.edits[p] = our
		default:
			err = m.file(p, old, our, their)
		}
		if err != nil {
			return git.ID{}, err
		}
	}
	if err := m.dropDeletedEvents(ours, theirs, base, ourTip, theirTip); err != nil {
		return git.ID{}, err
	}
	onto, err := m.batch.Commit(theirTip)
	if err != nil {
		return git.ID{}, err
	}
	return m.batch.EditTree(onto.Tree, m.edits)
}

// addedAlone returns the files that s added at paths that other did not touch.
func (s side) addedAlone(other side) []git.Change {
	var added []git.Change
	for _, p := range slices.Sorted(maps.Keys(s)) {
		if _, both := other[p]; !both && s[p].Old.IsZero() {
			added = append(added, s[p])
		}
	}
	return added
}

// editedAndRemoved resolves a file that one side edited and the other removed,
// perhaps by moving it to one of the paths in added.
func (m *merger) editedAndRemoved(p string, old, edited git.Entry, added *[]git.Change) error {
	m.edits[p] = git.Entry{}
	at, err := Closest(m.batch.Objects, p, old, *added)
	if err != nil {
		return err
	}
	if at < 0 && m.rules.KindOf(p) == Log && edited.IsFile() {
		// The log was deleted or rolled up. Either way, keep only its new lines here.
		versions, err := contentsOf(m.batch.Objects, old, edited)
		if rest := onlyAdded(versions[0], versions[1]); err == nil && rest != nil {
			m.edits[p], err = putFile(m.batch, edited, rest)
		}
		return err
	}
	if at < 0 {
		m.edits[git.ConflictPath(p, edited.ID)] = edited
		return nil
	}
	moved := (*added)[at]
	*added = slices.Delete(*added, at, at+1)
	return m.file(moved.Path, old, edited, moved.New)
}

func (m *merger) file(p string, base, ours, theirs git.Entry) error {
	result, clean := theirs, false
	if ours.IsFile() && theirs.IsFile() {
		var err error
		if result.ID, clean, err = m.content(p, base, ours, theirs); err != nil {
			return err
		}
		if theirs.Mode == base.Mode {
			result.Mode = ours.Mode
		}
	}
	m.edits[p] = result
	if !clean {
		m.edits[git.ConflictPath(p, ours.ID)] = ours
	}
	return nil
}

// content returns the merged blob of a file. It reads only what it must, since an attachment can be large.
func (m *merger) content(p string, base, ours, theirs git.Entry) (id git.ID, clean bool, err error) {
	switch {
	case ours.ID == theirs.ID, ours.ID == base.ID:
		return theirs.ID, true, nil
	case theirs.ID == base.ID:
		return ours.ID, true, nil
	}
	their, err := contentOf(m.batch.Objects, theirs)
	if err != nil || text.IsBinary(their) {
		return theirs.ID, false, err
	}
	versions, err := contentsOf(m.batch.Objects, base, ours)
	if err != nil {
		return theirs.ID, false, err
	}
	merged, clean := Text(versions[0], versions[1], their, m.rules.KindOf(p))
	if int64(len(merged)) > git.VaultLimits().Object {
		return theirs.ID, false, nil
	}
	id, err = m.batch.PutBlob(merged)
	return id, clean, err
}

// contentOf returns a file's content, which is non-nil even if empty, or nil if e is not a file.
func contentOf(objects git.Objects, e git.Entry) ([]byte, error) {
	if !e.IsFile() {
		return nil, nil
	}
	data, err := objects.Blob(e.ID)
	if data == nil {
		data = []byte{}
	}
	return data, err
}

func contentsOf(objects git.Objects, entries ...git.Entry) (contents [][]byte, err error) {
	contents = make([][]byte, len(entries))
	for i, e := range entries {
		if contents[i], err = contentOf(objects, e); err != nil {
			break
		}
	}
	return contents, err
}

// putFile returns e with data as its content.
func putFile(batch *git.Batch, e git.Entry, data []byte) (git.Entry, error) {
	id, err := batch.PutBlob(data)
	return git.Entry{Mode: e.Mode, ID: id}, err
}

// Closest detects a rename. It returns the index of the candidate, an added or removed
// file, that is the file at p under another name, or -1. Identical content wins;
// otherwise the most similar candidate does, if over half of the text is shared.
func Closest(objects git.Objects, p string, file git.Entry, candidates []git.Change) (int, error) {
	const maxToRead = 1000 // beyond that, only files of the same name are compared
	entry := func(c git.Change) git.Entry { return cmp.Or(c.New, c.Old) }
	if at := slices.IndexFunc(candidates, func(c git.Change) bool { return entry(c) == file }); at >= 0 || !file.IsFile() {
		return at, nil
	}
	data, err := objects.Blob(file.ID)
	if err != nil {
		return -1, err
	}
	wanted, _ := readVersion(data)
	best, most := -1, 0.5
	for i, c := range candidates {
		sameName := path.Base(c.Path) == path.Base(p)
		if _, isCopy := git.ConflictOf(c.Path); isCopy || !entry(c).IsFile() || len(candidates) > maxToRead && !sameName {
			continue
		}
		other, err := objects.Blob(entry(c).ID)
		if err != nil {
			return -1, err
		}
		candidate, _ := readVersion(other)
		score := similarity(wanted, candidate)
		if sameName {
			score += 0.25
		}
		if score > most {
			best, most = i, score
		}
	}
	return best, nil
}

// similarity returns the fraction of the longer body that consists of the other's
// lines. Frontmatter is ignored, since all short notes have most of it in common.
func similarity(a, b version) float64 {
	unmatched, shared, sizeA, sizeB := map[string]int{}, 0, 0, 0
	for _, line := range a.keys[a.body:] {
		unmatched[line]++
		sizeA += len(line) + 1
	}
	for _, line := range b.keys[b.body:] {
		if unmatched[line]--; unmatched[line] >= 0 {
			shared += len(line) + 1
		}
		sizeB += len(line) + 1
	}
	return float64(shared) / float64(max(sizeA, sizeB, 1))
}
