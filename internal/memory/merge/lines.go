package merge

import (
	"bytes"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/memory/text"
)

// Bytes merges three versions of a file by line, as git merge-file does: lines end
// at "\n", and no byte is decoded or changed. Where both sides changed the same or
// adjacent lines, it takes theirs and reports that the merge is not clean. A file
// with a NUL in any version is binary: the result is theirs, and not clean.
func Bytes(base, ours, theirs []byte) (merged []byte, clean bool) {
	if bytes.IndexByte(base, 0) >= 0 || bytes.IndexByte(ours, 0) >= 0 || bytes.IndexByte(theirs, 0) >= 0 {
		return theirs, false
	}
	merged, clean = make([]byte, 0, len(theirs)), true
	for _, r := range regions(lines(string(base)), lines(string(ours)), lines(string(theirs))) {
		taken, agreed := r.settle()
		clean = clean && agreed
		for _, line := range taken {
			merged = append(merged, line...)
		}
	}
	return merged, clean
}

// Text merges three versions of a file by line, in whatever way each was saved.
// Where both sides changed the same or adjacent lines, it takes theirs and
// reports that the merge is not clean; with unite it keeps both instead, except
// in frontmatter, where that would repeat keys.
func Text(base, ours, theirs []byte, unite bool) (merged []byte, clean bool) {
	b, baseFormat := text.Decode(base)
	o, ourFormat := text.Decode(ours)
	t, format := text.Decode(theirs)
	if strings.Contains(b, "\x00") || strings.Contains(o, "\x00") || strings.Contains(t, "\x00") {
		return theirs, false
	}
	if format == baseFormat {
		format = ourFormat
	}
	if unite { // or else appending would count as a change to the last line
		b, o, t = text.Terminated(b), text.Terminated(o), text.Terminated(t)
	}
	_, theirBody := text.Frontmatter(t)
	_, ourBody := text.Frontmatter(o)
	theirHead, ourHead := strings.Count(t[:theirBody], "\n"), strings.Count(o[:ourBody], "\n")

	var out []string
	clean = true
	for _, r := range regions(lines(b), lines(o), lines(t)) {
		shared := commonPrefix(r.ours, r.theirs)
		switch taken, agreed := r.settle(); {
		case agreed:
			out = append(out, taken...)
		case unite && r.ourStart+shared >= ourHead && r.theirStart+shared >= theirHead:
			out = append(append(out, r.theirs...), r.ours[shared:]...)
		default:
			out, clean = append(out, r.theirs...), false
		}
	}
	return format.Encode(strings.Join(out, "")), clean
}

func lines(s string) []string { return slices.Collect(strings.Lines(s)) }

// region is the same stretch of a file in its three versions.
type region struct {
	base, ours, theirs   []string
	ourStart, theirStart int
}

// settle returns the side that changed, or theirs and false if both did, differently.
func (r region) settle() (taken []string, agreed bool) {
	if slices.Equal(r.theirs, r.base) {
		return r.ours, true
	}
	return r.theirs, slices.Equal(r.ours, r.base) || slices.Equal(r.ours, r.theirs)
}

// regions is diff3: it cuts the versions at the lines that all three keep.
func regions(base, ours, theirs []string) []region {
	inOurs, inTheirs := matches(base, ours), matches(base, theirs)
	var all []region
	b, o, t := 0, 0, 0
	cut := func(nextB, nextO, nextT int) {
		if nextB > b || nextO > o || nextT > t {
			all = append(all, region{base[b:nextB], ours[o:nextO], theirs[t:nextT], o, t})
		}
		b, o, t = nextB, nextO, nextT
	}
	for i := range base {
		if inOurs[i] >= 0 && inTheirs[i] >= 0 {
			cut(i, inOurs[i], inTheirs[i])
			cut(b+1, o+1, t+1)
		}
	}
	cut(len(base), len(ours), len(theirs))
	return all
}
