package merge

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sergi/go-diff/diffmatchpatch"

	"github.com/sandbox/sandbox/internal/memory/text"
)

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
		switch {
		case slices.Equal(r.theirs, r.base):
			out = append(out, r.ours...)
		case slices.Equal(r.ours, r.base), slices.Equal(r.ours, r.theirs):
			out = append(out, r.theirs...)
		case unite && r.ourStart+shared >= ourHead && r.theirStart+shared >= theirHead:
			out = append(append(out, r.theirs...), r.ours[shared:]...)
		default:
			out, clean = append(out, r.theirs...), false
		}
	}
	return format.Encode(strings.Join(out, "")), clean
}

func lines(s string) []string { return slices.Collect(strings.Lines(s)) }

func commonPrefix(a, b []string) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// region is the same stretch of a file in its three versions.
type region struct {
	base, ours, theirs   []string
	ourStart, theirStart int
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

// matches returns, for each line of a, where a diff finds it in b, or -1.
func matches(a, b []string) []int {
	found := slices.Repeat([]int{-1}, len(a))
	// With the common start set apart, lines that repeat cannot make an append
	// look like an insertion further up.
	start := commonPrefix(a, b)
	for i := range start {
		found[i] = i
	}
	// The library compares runes, so each line that both sides have becomes one.
	symbols, next := map[string]rune{}, rune(1)
	for _, line := range a[start:] {
		symbols[line] = 0
	}
	for _, line := range b[start:] {
		if symbol, ok := symbols[line]; ok && symbol == 0 && next <= unicode.MaxRune {
			symbols[line] = next
			for next++; next <= unicode.MaxRune && (!utf8.ValidRune(next) || next == utf8.RuneError); {
				next++
			}
		}
	}
	encode := func(side []string) (runes []rune, places []int) {
		for i := start; i < len(side); i++ {
			if symbol := symbols[side[i]]; symbol != 0 {
				runes, places = append(runes, symbol), append(places, i)
			}
		}
		return runes, places
	}
	runesA, placesA := encode(a)
	runesB, placesB := encode(b)
	for _, d := range diffmatchpatch.New().DiffMainRunes(runesA, runesB, false) {
		n := utf8.RuneCountInString(d.Text)
		if d.Type == diffmatchpatch.DiffEqual {
			for i := range n {
				found[placesA[i]] = placesB[i]
			}
		}
		if d.Type != diffmatchpatch.DiffInsert {
			placesA = placesA[n:]
		}
		if d.Type != diffmatchpatch.DiffDelete {
			placesB = placesB[n:]
		}
	}
	return found
}
