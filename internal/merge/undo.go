package merge

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/git"
)

// Undoer takes commits back out of a later one, and keeps what others have
// written since. It follows their lines into a note that was moved or rolled up,
// and into conflict copies.
type Undoer struct {
	batch   *git.Batch
	rules   Rules
	head    git.ID
	files   map[string]git.Entry // as they are by now
	copies  map[string][]string  // conflict copies, by the path of their original
	edits   map[string]git.Entry
	doubted map[string]bool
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

// Doubted returns the files in which some of an undone change may live on, since
// someone has rewritten its lines.
func (u *Undoer) Doubted() []string { return slices.Sorted(maps.Keys(u.doubted)) }

func (u *Undoer) set(p string, e git.Entry) { u.files[p], u.edits[p] = e, e }

// Undo takes back what commit changed since parent. Later commits come first.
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
		// A move needs undoing as one only if the note has changed since.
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

// restore brings back a deleted file, beside any that has taken its place.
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

// promoteCopy settles the conflict of a deletion with an edit, once the file is back.
// The edited version takes its place if it has every line.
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

// change undoes the making or the editing of one file.
func (u *Undoer) change(commit git.ID, c git.Change) error {
	homes, err := u.homes(commit, c)
	if err != nil {
		return err
	}
	for _, p := range homes {
		sure, err := u.file(p, c)
		if err != nil {
			return err
		}
		for _, other := range u.copies[p] {
			sure = sure || u.files[other] == c.New // the change never got further than that
			if err := u.conflictCopy(other, p, c); err != nil {
				return err
			}
		}
		if !sure {
			u.doubted[p] = true
		}
	}
	return nil
}

// conflictCopy undoes c in a copy of the file at p, and drops the copy if that leaves it no use.
func (u *Undoer) conflictCopy(other, p string, c git.Change) error {
	before := u.files[other]
	if _, err := u.file(other, c); err != nil {
		return err
	}
	switch now := u.files[other]; {
	case now.IsZero():
	case now == u.files[p], now != before && now == c.Old:
		u.set(other, git.Entry{})
	case now == before && c.Old.IsZero() && u.files[p].IsZero(): // the note that lost its name to c gets it back
		u.set(p, now)
		u.set(other, git.Entry{})
	}
	return nil
}

// homes returns the files that hold what c wrote.
func (u *Undoer) homes(commit git.ID, c git.Change) ([]string, error) {
	homes, isLog := []string{c.Path}, u.rules.KindOf(c.Path) == Log
	if now := u.files[c.Path]; now == c.New || !c.New.IsFile() || !now.IsZero() && !isLog {
		return homes, nil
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
		return homes, nil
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
			return append(homes, made[at].Path), nil
		}
	}
	if !isLog || len(added) == 0 {
		return homes, nil
	}
	rolledUp, err := u.logWith(added, since)
	if rolledUp != "" {
		return append(homes, rolledUp), err
	}
	if u.files[c.Path].IsZero() { // deleted, or summarised
		u.doubted[c.Path] = true
	}
	return homes, err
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

// linesOf returns the lines of a file's body that are not blank, with events as WithoutLinks has them.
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

// file undoes c in the file at p, and reports whether nothing of c can be left there.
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

// undoText returns now without the change that led from before to after. A nil
// before is no file, and so is a nil result. Lines that have since been rewritten
// stay as they are, and then the result is not sure.
func undoText(after, before, now []byte, kind Kind) (undone []byte, sure bool) {
	if kind == Other {
		if undone, sure = Text(after, before, now, kind); !sure || before == nil {
			return now, false
		}
		return append([]byte{}, undone...), true
	}
	made := before == nil
	if made { // whoever has added to the note needs its frontmatter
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
		m.weave(restored, theirs)
	})
	if v, _ := readVersion(undone); made && !v.hasBody() {
		return nil, true
	}
	return append([]byte{}, undone...), sure && (!made || kind == Log)
}

// followMendedLinks has each event of theirs whose links were mended pass for the base's.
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
