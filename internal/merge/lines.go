package merge

import (
	"bytes"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/linediff"
)

// Bytes merges three versions of a file by line, as git merge-file does: lines end
// at "\n", and no byte is decoded or changed. Where both sides changed the same or
// adjacent lines, it takes theirs and reports that the merge is not clean. A file
// with a NUL in any version is binary: the result is theirs, and not clean.
func Bytes(base, ours, theirs []byte) (merged []byte, clean bool) {
	if bytes.IndexByte(base, 0) >= 0 || bytes.IndexByte(ours, 0) >= 0 || bytes.IndexByte(theirs, 0) >= 0 {
		return theirs, false
	}
	d := newDiff3(lines(string(base)), lines(string(ours)), lines(string(theirs)))
	merged, clean = make([]byte, 0, len(theirs)), true
	for r := range d.regions {
		taken, outcome := r.theirs.of(d.theirs), d.compare(r)
		if clean = clean && outcome != conflicting; outcome == takeOurs {
			taken = r.ours.of(d.ours)
		}
		for _, line := range taken {
			merged = append(merged, line...)
		}
	}
	return merged, clean
}

func lines(s string) []string { return slices.Collect(strings.Lines(s)) }

// diff3 aligns two edited versions with their base.
type diff3 struct {
	base, ours, theirs []string
	inOurs, inTheirs   []int // where each line of base is, or -1
}

func newDiff3(base, ours, theirs []string) diff3 {
	return diff3{base, ours, theirs, linediff.Match(base, ours), linediff.Match(base, theirs)}
}

// span is the lines from start to before end.
type span struct{ start, end int }

func (s span) of(lines []string) []string { return lines[s.start:s.end] }
func (s span) isEmpty() bool              { return s.start == s.end }

// region is the same stretch of a file in its three versions.
type region struct{ base, ours, theirs span }

// regions yields each line that all three versions keep, and each stretch between such lines.
func (d diff3) regions(yield func(region) bool) {
	var r region
	cut := func(b, o, t int) bool {
		r = region{span{r.base.end, b}, span{r.ours.end, o}, span{r.theirs.end, t}}
		return r.base.isEmpty() && r.ours.isEmpty() && r.theirs.isEmpty() || yield(r)
	}
	for b := range d.base {
		if o, t := d.inOurs[b], d.inTheirs[b]; o >= 0 && t >= 0 && (!cut(b, o, t) || !cut(b+1, o+1, t+1)) {
			return
		}
	}
	cut(len(d.base), len(d.ours), len(d.theirs))
}

type outcome int

const (
	unchanged outcome = iota
	takeOurs
	takeTheirs
	conflicting
)

func (d diff3) compare(r region) outcome {
	base, ours, theirs := r.base.of(d.base), r.ours.of(d.ours), r.theirs.of(d.theirs)
	switch weKept, theyKept := slices.Equal(ours, base), slices.Equal(theirs, base); {
	case weKept && theyKept:
		return unchanged
	case theyKept:
		return takeOurs
	case weKept || slices.Equal(ours, theirs):
		return takeTheirs
	default:
		return conflicting
	}
}

// hunk is one change by one side: the base lines it removed, and the lines it added there.
type hunk struct{ removed, added span }

func (h hunk) isInsertion() bool   { return h.removed.isEmpty() }
func (h hunk) isDeletion() bool    { return h.added.isEmpty() }
func (h hunk) isReplacement() bool { return !h.isInsertion() && !h.isDeletion() }

// overlaps reports whether both hunks remove the same line, or one inserts inside
// the lines that the other removes.
func (h hunk) overlaps(other hunk) bool {
	return h.removed.start < other.removed.end && other.removed.start < h.removed.end
}

// hunks returns the changes from base to side. found is the result of linediff.Match.
func hunks(base, side span, found []int) (all []hunk) {
	next := hunk{span{base.start, 0}, span{side.start, 0}}
	for b := base.start; b <= base.end; b++ {
		s := side.end
		if b < base.end {
			s = found[b]
		}
		if s < 0 {
			continue
		}
		if next.removed.end, next.added.end = b, s; !next.isInsertion() || !next.isDeletion() {
			all = append(all, next)
		}
		next.removed.start, next.added.start = b+1, s+1
	}
	return all
}
