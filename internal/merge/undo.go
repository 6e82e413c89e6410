package merge

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/git"
)

// Undoer reverts commits on top of a later commit, and keeps what others have written since. It
// follows the reverted lines into notes that were moved or rolled up, and into conflict copies.
type Undoer struct {
	batch      *git.Batch
	rules      Rules
	head       git.ID
	files      map[string]git.Entry // after the reverts so far
	copies     map[string][]string  // conflict copies, by the path of their original
	edits      map[string]git.Entry
	needReview map[string]bool
}

// NewUndoer starts from the files of head.
func NewUndoer(batch *git.Batch, head git.ID, rules Rules) (*Undoer, error) {
	all, err := batch.DiffCommits(git.ID{}, head)
	u := &Undoer{batch, rules, head, make(map[string]git.Entry, len(all)), map[string][]string{}, map[string]git.Entry{}, map[string]bool{}}
	for _, c := range all {
		u.files[c.Path] = c.New
		if original, ok := git.ConflictOf(c.Path); ok {
			u.copies[original] = append(u.copies[original], c.Path)
		}
	}
	return u, err
}

// Edits returns what to change in head.
func (u *Undoer) Edits() map[string]git.Entry { return u.edits }

// NeedReview returns the files that may still hold part of a reverted change,
// because someone has rewritten its lines.
func (u *Undoer) NeedReview() []string { return slices.Sorted(maps.Keys(u.needReview)) }

func (u *Undoer) set(p string, e git.Entry) { u.files[p], u.edits[p] = e, e }

// Undo reverts what commit changed since parent. Call it for the newest commit first.
func (u *Undoer) Undo(commit, parent git.ID) error {
	changes, err := u.batch.DiffCommits(parent, commit)
	if err != nil {
		return err
	}
	removed := slices.DeleteFunc(slices.Clone(changes), func(c git.Change) bool { return !c.New.IsZero() })
	for _, c := range changes {
		if c.New.IsZero() {
			continue
		}
		// A move must be detected only if the note has changed since.
		from := -1
		if now := u.files[c.Path]; c.Old.IsZero() && now != c.New && !now.IsZero() {
			if from, err = Closest(u.batch.Objects, c.Path, c.New, removed); err != nil {
				return err
			}
		}
		if from >= 0 {
			c.Old = removed[from].Old
		}
		if err := u.change(commit, c); err != nil {
			return err
		}
		if from >= 0 && u.files[removed[from].Path].IsZero() {
			u.set(removed[from].Path, u.files[c.Path])
			u.set(c.Path, git.Entry{})
			removed = slices.Delete(removed, from, from+1)
		}
	}
	for _, c := range removed {
		if err := u.restore(c.Path, c.Old); err != nil {
			return err
		}
	}
	return nil
}

// restore brings back a deleted file, merging it with any file that has taken its path.
func (u *Undoer) restore(p string, old git.Entry) error {
	if now := u.files[p]; now == old {
		return nil
	} else if now.IsZero() {
		u.set(p, old)
		return u.promoteCopy(p)
	}
	m := merger{batch: u.batch, rules: u.rules, edits: map[string]git.Entry{}}
	err := m.file(p, git.Entry{}, old, u.files[p])
	for p, e := range m.edits {
		u.set(p, e)
	}
	return err
}

// promoteCopy resolves a delete/edit conflict once the deleted file is restored. The
// conflict copy replaces the file if it has every line of the file.
func (u *Undoer) promoteCopy(p string) error {
	for _, other := range u.copies[p] {
		if !u.files[p].IsFile() || !u.files[other].IsFile() {
			continue
		}
		versions, err := contentsOf(u.batch.Objects, u.files[p], u.files[other])
		if err != nil {
			return err
		}
		restored, _ := readVersion(versions[0])
		if edited, _ := readVersion(versions[1]); isSubsequence(restored.keys, edited.keys) {
			u.set(p, u.files[other])
			u.set(other, git.Entry{})
		}
	}
	return nil
}

// change reverts the creation or the edit of one file.
func (u *Undoer) change(commit git.ID, c git.Change) error {
	currentPaths, err := u.currentPaths(commit, c)
	if err != nil {
		return err
	}
	for _, p := range currentPaths {
		sure, err := u.file(p, c)
		if err != nil {
			return err
		}
		for _, other := range u.copies[p] {
			sure = sure || u.files[other] == c.New // the change reached only this conflict copy
			if err := u.conflictCopy(other, p, c); err != nil {
				return err
			}
		}
		if !sure {
			u.needReview[p] = true
		}
	}
	return nil
}

// conflictCopy reverts c in a conflict copy of the file at p, and deletes the copy
// if that makes it redundant.
func (u *Undoer) conflictCopy(other, p string, c git.Change) error {
	before := u.files[other]
	if _, err := u.file(other, c); err != nil {
		return err
	}
	switch now := u.files[other]; {
	case now.IsZero():
	case now == u.files[p], now != before && now == c.Old:
		u.set(other, git.Entry{})
	case now == before && c.Old.IsZero() && u.files[p].IsZero(): // c displaced this note from p, so move it back
		u.set(p, now)
		u.set(other, git.Entry{})
	}
	return nil
}

// currentPaths returns the files that now hold what c wrote.
func (u *Undoer) currentPaths(commit git.ID, c git.Change) ([]string, error) {
	currentPaths, isLog := []string{c.Path}, u.rules.KindOf(c.Path) == Log
	if now := u.files[c.Path]; now == c.New || !c.New.IsFile() || !now.IsZero() && !isLog {
		return currentPaths, nil
	}
	added, err := u.linesOf(c.New)
	if err != nil {
		return nil, err
	}
	old, err := u.linesOf(c.Old)
	if err != nil {
		return nil, err
	}
	here, err := u.linesOf(u.files[c.Path])
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(added, func(line string, _ bool) bool { return old[line] || here[line] })
	if !u.files[c.Path].IsZero() && len(added) == 0 {
		return currentPaths, nil
	}
	since, err := u.batch.DiffCommits(commit, u.head)
	if err != nil {
		return nil, err
	}
	if u.files[c.Path].IsZero() {
		made := slices.DeleteFunc(slices.Clone(since), func(c git.Change) bool { return !c.Old.IsZero() || u.files[c.Path].IsZero() })
		if at, err := Closest(u.batch.Objects, c.Path, c.New, made); err != nil {
			return nil, err
		} else if at >= 0 {
			return append(currentPaths, made[at].Path), nil
		}
	}
	if !isLog || len(added) == 0 {
		return currentPaths, nil
	}
	rolledUp, err := u.logWith(added, since)
	if rolledUp != "" {
		return append(currentPaths, rolledUp), err
	}
	if u.files[c.Path].IsZero() { // deleted, or summarised
		u.needReview[c.Path] = true
	}
	return currentPaths, err
}

// logWith returns the log among changes that has gained most of lines, if that is over half.
func (u *Undoer) logWith(lines map[string]bool, changes []git.Change) (best string, err error) {
	most := len(lines) / 2
	for _, c := range changes {
		if _, isCopy := git.ConflictOf(c.Path); isCopy || u.rules.KindOf(c.Path) != Log {
			continue
		}
		before, err := u.linesOf(c.Old)
		if err != nil {
			return "", err
		}
		now, err := u.linesOf(u.files[c.Path])
		if err != nil {
			return "", err
		}
		gained := 0
		for line := range lines {
			if now[line] && !before[line] {
				gained++
			}
		}
		if gained > most {
			best, most = c.Path, gained
		}
	}
	return best, nil
}

// linesOf returns the non-blank lines of a file's body, with WithoutLinks applied to events.
func (u *Undoer) linesOf(e git.Entry) (map[string]bool, error) {
	data, err := contentOf(u.batch.Objects, e)
	v, _ := readVersion(data)
	lines := map[string]bool{}
	for _, line := range v.keys[v.body:] {
		if IsEvent(line) {
			line = WithoutLinks(line)
		}
		if !isBlank(line) {
			lines[line] = true
		}
	}
	return lines, err
}

// file reverts c in the file at p, and reports whether c is certain to be gone from it.
func (u *Undoer) file(p string, c git.Change) (sure bool, err error) {
	now := u.files[p]
	switch {
	case now.IsZero(), now == c.Old:
		return true, nil
	case now == c.New:
		u.set(p, c.Old)
		return true, nil
	case !now.IsFile() || !c.New.IsFile():
		return false, nil
	}
	versions, err := contentsOf(u.batch.Objects, c.New, c.Old, now)
	if err != nil {
		return false, err
	}
	undone, sure := undoText(versions[0], versions[1], versions[2], u.rules.KindOf(p))
	if undone == nil {
		u.set(p, git.Entry{})
		return sure, nil
	}
	now.Mode = changedOf(c.New.Mode, cmp.Or(c.Old.Mode, c.New.Mode), now.Mode)
	now, err = putFile(u.batch, now, undone)
	u.set(p, now)
	return sure, err
}

// undoText returns now without the change from before to after. A nil before or
// result means that the file does not exist. Lines that were rewritten since stay as
// they are, and sure is then false.
func undoText(after, before, now []byte, kind Kind) (undone []byte, sure bool) {
	if kind == Other {
		if undone, sure = Text(after, before, now, kind); !sure || before == nil {
			return now, false
		}
		return append([]byte{}, undone...), true
	}
	made := before == nil
	if made { // keep the frontmatter, in case others have added to the note
		v, format := readVersion(after)
		before = format.Encode(strings.Join(v.lines[:v.body], ""))
	}
	m := newTextMerge(after, before, now, kind)
	if m == nil {
		return now, false
	}
	m.followMendedLinks()
	m.oursFirst, sure = true, true // what is restored is older than what was added since
	undone = m.run(func(_ region, ours, theirs []hunk) {
		var restored []hunk
		for _, our := range ours {
			superseded := false
			for _, their := range theirs {
				if our.isInsertion() || !their.isReplacement() || !our.overlaps(their) {
					continue
				}
				sure = sure && slices.Equal(our.added.of(m.ours.keys), their.added.of(m.theirs.keys))
				superseded = superseded || their.removed.start <= our.removed.start && our.removed.end <= their.removed.end
			}
			if !superseded {
				restored = append(restored, our)
			}
		}
		m.interleave(restored, theirs)
	})
	if v, _ := readVersion(undone); made && !v.hasBody() {
		return nil, true
	}
	return append([]byte{}, undone...), sure && (!made || kind == Log)
}

// followMendedLinks makes each event of theirs compare equal to the base's if only
// its links differ.
func (m *textMerge) followMendedLinks() {
	inBase, inTheirs := map[string]bool{}, map[string]bool{}
	for _, line := range m.theirs.keys {
		inTheirs[line] = true
	}
	lost := map[string]string{}
	for _, line := range m.base.keys {
		if inBase[line] = true; !inTheirs[line] && IsEvent(line) {
			lost[WithoutLinks(line)] = line
		}
	}
	for i, line := range m.theirs.keys {
		if len(lost) > 0 && !inBase[line] && IsEvent(line) {
			m.theirs.keys[i] = cmp.Or(lost[WithoutLinks(line)], line)
		}
	}
}
