package notes

import (
	"bytes"
	"cmp"
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/memory/words"
)

// noteStats is what the fast scan records about a note.
type noteStats struct {
	path        string
	size, lines int
	counts      []count  // by term; nil if the note has none
	sets        []uint64 // of the terms that share a line
	inHead      uint64   // the terms in its path or frontmatter
	date        int64    // in its name, in Unix time, if it is a log
	nearness    float64  // of its nearest date to the times asked about
}

// count is how often a note has a term. A weak match counts for less than one.
type count struct{ words, lines float32 }

// scanAll runs the fast scan. Files that are not notes get a size of 0.
func (r Reader) scanAll(files []string, q question) ([]noteStats, error) {
	stats := make([]noteStats, len(files))
	return stats, r.readNotes(files, func() func(int, []byte) {
		s := scanner{question: q, finder: words.NewFinder(q.terms)}
		return func(i int, data []byte) { stats[i] = s.scan(files[i], data) }
	})
}

// scanner reuses its buffers from note to note.
type scanner struct {
	question
	normalizer words.Normalizer
	finder     *words.Finder
	text       []byte
	matches    []words.Match
}

func (s *scanner) scan(p string, data []byte) noteStats {
	s.text = append(s.normalizer.Append(s.text[:0], []byte(linkPath(p))), '\n')
	start := len(s.text)
	s.text = appendFolded(&s.normalizer, s.text, data)
	seen := noteStats{path: p, size: len(s.text), lines: bytes.Count(s.text, []byte("\n"))}
	if len(s.times) > 0 {
		seen.nearness = s.times.NearestIn(s.text)
	}
	s.matches = s.finder.Append(s.matches[:0], s.text)
	if isLog(p) && (len(s.matches) > 0 || seen.nearness > 0) {
		seen.date = max(dateOfName(&s.normalizer, p).From.Unix(), 0)
	}
	if len(s.matches) == 0 {
		return seen
	}
	seen.counts = make([]count, len(s.terms))
	head := start + frontmatterEnd(s.text[start:])
	for rest := s.matches; len(rest) > 0; {
		var set uint64
		end := rest[0].At + lineLength(s.text[rest[0].At:])
		for ; len(rest) > 0 && rest[0].At < end; rest = rest[1:] {
			m, c := rest[0], &seen.counts[rest[0].Term]
			if c.words += float32(m.Strength); set&(1<<m.Term) == 0 {
				c.lines += float32(m.Strength)
			}
			set |= 1 << m.Term
		}
		if end <= head {
			seen.inHead |= set
		}
		seen.addSet(set)
	}
	return seen
}

// lineLength counts the bytes of the first line of s, with its newline.
func lineLength(s []byte) int {
	if end := bytes.IndexByte(s, '\n'); end >= 0 {
		return end + 1
	}
	return len(s)
}

// addSet drops each set that is a subset of another, since only the best line matters.
func (s *noteStats) addSet(set uint64) {
	for _, other := range s.sets {
		if set&^other == 0 {
			return
		}
	}
	s.sets = append(slices.DeleteFunc(s.sets, func(other uint64) bool { return other&^set == 0 }), set)
	const most = 32
	if len(s.sets) > most { // a long note with so many is worth reading anyway
		s.sets = []uint64{0}
		for t, c := range s.counts {
			if c.words > 0 {
				s.sets[0] |= 1 << t
			}
		}
	}
}

// rarity holds the inverse document frequency, as in BM25, of each part of a question.
type rarity struct {
	inLines, inNotes []float64 // by term
	ofTimes          float64
	whole            float64 // the sum of inLines, for the terms that the vault has
	usualSize        float64 // of a note
}

func rarityOf(stats []noteStats, q question) rarity {
	var notes, lines, size, dated float64
	r := rarity{inLines: make([]float64, len(q.terms)), inNotes: make([]float64, len(q.terms))}
	for _, s := range stats {
		if s.size > 0 {
			notes, lines, size, dated = notes+1, lines+float64(s.lines), size+float64(s.size), dated+s.nearness
		}
		for t, c := range s.counts {
			r.inLines[t] += float64(c.lines)
			r.inNotes[t] += float64(min(c.words, 1))
		}
	}
	idf := func(having, all float64) float64 { return math.Log(1 + (max(all-having, 0)+0.5)/(having+0.5)) }
	for t, term := range q.terms {
		found := r.inLines[t] > 0
		r.inLines[t], r.inNotes[t] = term.Weight*idf(r.inLines[t], lines), term.Weight*idf(r.inNotes[t], notes)
		if found {
			r.whole += r.inLines[t]
		}
	}
	r.ofTimes, r.usualSize = math.Log(1+notes/(dated+0.5)), size/max(notes, 1)
	return r
}

// ofSet sums inLines over a set of terms.
func (r rarity) ofSet(set uint64) (sum float64) {
	for ; set != 0; set &= set - 1 {
		sum += r.inLines[bits.TrailingZeros64(set)]
	}
	return sum
}

// ofNote is a term's part in the BM25 score of a note.
func (r rarity) ofNote(term int, count float64, size int) float64 {
	const k1, b = 1.2, 0.75
	return r.inNotes[term] * count * (k1 + 1) / (count + k1*(1-b+b*float64(size)/r.usualSize))
}

// candidates returns the paths of the n notes with the best estimated score, and of
// the n/2 notes with the best single lines, whatever their length and newest first.
func (r rarity) candidates(stats []noteStats, n int) []string {
	type candidate struct {
		path       string
		line, note float64
		date       int64
	}
	all := make([]candidate, 0, len(stats))
	for _, s := range stats {
		if s.counts == nil && s.nearness == 0 {
			continue
		}
		p := candidate{path: s.path, date: s.date}
		for _, set := range s.sets {
			p.line = max(p.line, r.ofSet(set|s.inHead))
		}
		p.line = forTerms*p.line + forDate*r.ofTimes*s.nearness
		p.note = p.line + forName*r.ofSet(s.inHead)
		for t, c := range s.counts {
			if c.words > 0 {
				p.note += forNote * r.ofNote(t, float64(c.words), s.size)
			}
		}
		all = append(all, p)
	}
	var paths []string
	for _, p := range slices.Concat(
		top(all, n, func(a, b *candidate) int { return orByPath(cmp.Compare(b.note, a.note), a.path, b.path) }),
		top(all, n/2, func(a, b *candidate) int {
			return orByPath(cmp.Or(cmp.Compare(b.line, a.line), cmp.Compare(b.date, a.date)), a.path, b.path)
		}),
	) {
		paths = append(paths, p.path)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func orByPath(order int, a, b string) int {
	if order != 0 {
		return order
	}
	return strings.Compare(a, b)
}

// top returns the first n of all in the given order, without sorting the rest.
func top[T any](all []T, n int, compare func(a, b *T) int) (kept []*T) {
	trim := func() {
		slices.SortFunc(kept, compare)
		kept = kept[:min(len(kept), n)]
	}
	var worst *T
	for i := range all {
		if worst == nil || compare(&all[i], worst) < 0 {
			if kept = append(kept, &all[i]); n > 0 && len(kept) == 2*n {
				trim()
				worst = kept[n-1]
			}
		}
	}
	trim()
	return kept
}
