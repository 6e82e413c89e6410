package merge

import (
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/linediff"
	"github.com/sandbox/sandbox/internal/text"
)

// Kind selects which overlapping changes to a file a merge resolves by itself.
type Kind int

// The kinds of file.
const (
	// Other is a file of unknown syntax, which is merged as git would.
	Other Kind = iota
	// Note also keeps the lines that both sides add at one place, and merges an
	// insertion or a deletion with an adjacent change.
	Note
	// Log keeps the new lines of both sides, and no line that either has deleted.
	Log
)

// version is a file's lines. A merge compares the keys, which are the lines without
// their line ending or encoding, and writes out the original lines.
type version struct {
	lines, keys []string
	body        int // the first line after the frontmatter
}

func newVersion(s string) version {
	_, body := text.Frontmatter(s)
	v := version{lines: lines(s), body: len(lines(s[:body]))}
	for _, line := range v.lines {
		v.keys = append(v.keys, text.Readable(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")))
	}
	return v
}

func readVersion(data []byte) (version, text.Format) {
	s, format := text.Decode(data)
	return newVersion(s), format
}

func (v version) part(s span) version {
	return version{s.of(v.lines), s.of(v.keys), max(v.body-s.start, 0)}
}

// textMerge is three versions of a text, and the lines of the result so far.
type textMerge struct {
	base, ours, theirs version
	format             text.Format
	diff               diff3
	out                []string
	oursFirst          bool // where both add lines at one place
}

// newTextMerge returns nil if a version is binary.
func newTextMerge(base, ours, theirs []byte, kind Kind) *textMerge {
	var texts [3]string
	var formats [3]text.Format
	mixed := false
	for i, data := range [][]byte{base, ours, theirs} {
		if text.IsBinary(data) {
			return nil
		}
		texts[i], formats[i] = text.Decode(data)
		mixed = mixed || strings.Contains(texts[i], "\r")
	}
	if mixed { // no single line ending suits the result, so each line keeps its own
		for i := range texts {
			texts[i], formats[i] = formats[i].KeepEndings(texts[i])
		}
	}
	m := &textMerge{base: newVersion(texts[0]), ours: newVersion(texts[1]), theirs: newVersion(texts[2]),
		format: changedOf(formats[0], formats[1], formats[2])}
	// A deleted event is removed entirely, even if the other side edited one of its lines.
	if kind == Log && (m.ours.lacksAnEventOf(m.base) || m.theirs.lacksAnEventOf(m.base)) {
		m.base, m.ours, m.theirs = m.base.byEntry(), m.ours.byEntry(), m.theirs.byEntry()
	}
	return m
}

// changedOf returns theirs, unless only ours differs from base.
func changedOf[T comparable](base, ours, theirs T) T {
	if theirs == base {
		return ours
	}
	return theirs
}

// run merges the regions that have no conflict, and calls settle for each of the others.
func (m *textMerge) run(settle func(r region, ours, theirs []hunk)) []byte {
	m.diff = newDiff3(m.base.keys, m.ours.keys, m.theirs.keys)
	for r := range m.diff.regions {
		switch m.diff.compare(r) {
		case unchanged:
			for i, line := range r.base.of(m.base.lines) {
				m.write(changedOf(line, m.ours.lines[r.ours.start+i], m.theirs.lines[r.theirs.start+i]))
			}
		case takeOurs:
			m.write(r.ours.of(m.ours.lines)...)
		case takeTheirs:
			m.write(r.theirs.of(m.theirs.lines)...)
		case conflicting:
			ours, theirs := hunks(r.base, r.ours, m.diff.inOurs), hunks(r.base, r.theirs, m.diff.inTheirs)
			slideOut(ours, m.ours.keys, theirs)
			slideOut(theirs, m.theirs.keys, ours)
			settle(r, ours, theirs)
		}
	}
	return m.format.Encode(strings.Join(m.out, ""))
}

// slideOut moves each insertion that lies inside one of the other side's hunks to just
// above that hunk, if the text stays the same. Consecutive paragraphs or code blocks
// start alike, so a diff can mistake an insertion before one for an insertion inside it.
func slideOut(side []hunk, keys []string, others []hunk) {
	for i, h := range side {
		for len(others) > 0 && others[0].removed.end <= h.removed.start {
			others = others[1:]
		}
		if len(others) == 0 || !h.isInsertion() || !h.overlaps(others[0]) {
			continue
		}
		top := others[0].removed.start
		by := h.removed.start - top
		if (i == 0 || side[i-1].removed.end < top) && slices.Equal(keys[h.added.start-by:h.added.start], keys[h.added.end-by:h.added.end]) {
			side[i] = hunk{span{top, top}, span{h.added.start - by, h.added.end - by}}
		}
	}
}

// write appends lines, first adding a newline if the previous line lacks one.
func (m *textMerge) write(lines ...string) {
	for _, line := range lines {
		if last := len(m.out) - 1; last >= 0 {
			m.out[last] = text.Terminated(m.out[last])
		}
		m.out = append(m.out, line)
	}
}

// interleave writes the added lines of both sides' hunks, in the order of the base.
// In a conflicting region, every base line was removed by at least one side.
func (m *textMerge) interleave(ours, theirs []hunk) {
	// An insertion goes before a change that starts at the same line.
	place := func(h hunk) int {
		if h.isInsertion() {
			return 2 * h.removed.start
		}
		return 2*h.removed.start + 1
	}
	for len(ours)+len(theirs) > 0 {
		order := len(theirs) - len(ours) // decides once either side has run out
		if len(ours) > 0 && len(theirs) > 0 {
			order = place(ours[0]) - place(theirs[0])
		}
		var our, their version
		if order <= 0 {
			our, ours = m.ours.part(ours[0].added), ours[1:]
		}
		if order >= 0 {
			their, theirs = m.theirs.part(theirs[0].added), theirs[1:]
		}
		if m.oursFirst {
			our, their = their, our
		}
		m.write(unite(our, their)...)
	}
}

// Text merges three versions of a file by line, whatever their encodings and line
// endings. A nil base means that both sides created the file. In a conflict it takes
// theirs and reports that the merge is not clean.
func Text(base, ours, theirs []byte, kind Kind) (merged []byte, clean bool) {
	m := newTextMerge(base, ours, theirs, kind)
	if m == nil {
		return theirs, false
	}
	clean = true
	merged = m.run(func(r region, ours, theirs []hunk) {
		if kind == Other || m.anyConflict(ours, theirs, kind) || kind == Note && base == nil && !onlyListsDiffer(m.ours, m.theirs) {
			m.write(r.theirs.of(m.theirs.lines)...)
			clean = false
			return
		}
		m.interleave(ours, theirs)
	})
	return merged, clean
}

// anyConflict reports whether any pair of overlapping or adjacent hunks conflicts.
func (m *textMerge) anyConflict(ours, theirs []hunk, kind Kind) bool {
	for _, our := range ours {
		for len(theirs) > 0 && theirs[0].removed.end < our.removed.start {
			theirs = theirs[1:]
		}
		for _, their := range theirs {
			if their.removed.start > our.removed.end {
				break
			}
			if m.conflicts(our, their, kind) {
				return true
			}
		}
	}
	return false
}

// conflicts reports whether two overlapping or adjacent hunks need a person to merge them.
func (m *textMerge) conflicts(our, their hunk, kind Kind) bool {
	ours, theirs := m.ours.part(our.added), m.theirs.part(their.added)
	switch {
	case our.removed == their.removed && slices.Equal(ours.keys, theirs.keys):
		return false
	case our.isInsertion() && their.isInsertion(): // in frontmatter, both could add one key
		return linediff.CommonPrefix(ours.keys, theirs.keys) < max(ours.body, theirs.body)
	case ours.body > 0 && theirs.body > 0:
		return true
	case kind == Log, our.isDeletion() && their.isDeletion():
		return false
	case our.overlaps(their), our.isReplacement() && their.isReplacement():
		return true
	default:
		return m.orphans(our, their, theirs) || m.orphans(their, our, ours)
	}
}

// orphans reports whether deletion removes the heading or list item under which the
// next hunk adds lines. Those lines would end up under the wrong heading or item.
func (m *textMerge) orphans(deletion, next hunk, added version) bool {
	return deletion.isDeletion() && deletion.removed.end == next.removed.start && !isHeading(added.keys[0]) &&
		(isIndented(added.keys[0]) || slices.ContainsFunc(deletion.removed.of(m.base.keys), isHeading))
}
