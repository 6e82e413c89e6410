// Package linediff compares two texts by line, for merges and for patches.
//
// Where lines repeat, several diffs are equally short, and each gives a different
// merge. This diff breaks ties as git does, which no Go library does.
package linediff

import (
	"iter"
	"math"
	"math/bits"
	"slices"
)

// Match returns, for each line of a, the index of the matching line in b, or -1.
func Match(a, b []string) []int {
	removed, added := changes(slices.Values(a), slices.Values(b))
	found, j := slices.Repeat([]int{-1}, len(a)), 0
	for i := range a {
		if !removed[i] {
			j += slices.Index(added[j:], false)
			found[i], j = j, j+1
		}
	}
	return found
}

// changes says which lines of a are removed, and which of b are added. It reads each twice.
func changes(a, b iter.Seq[string]) (removed, added []bool) {
	numbers := map[string]int32{}
	number := func(lines iter.Seq[string]) *diffSide {
		count := 0
		for range lines {
			count++
		}
		s := &diffSide{lines: make([]int32, 0, count), changed: make([]bool, count)}
		for line := range lines {
			n, known := numbers[line]
			if !known {
				n = int32(len(numbers))
				numbers[line] = n
			}
			s.lines = append(s.lines, n)
		}
		return s
	}
	from, to := number(a), number(b)
	distinct := len(numbers)
	head := CommonPrefix(from.lines, to.lines)
	tail := commonSuffix(from.lines[head:], to.lines[head:])
	from.chooseCandidates(head, tail, to.counts(distinct))
	to.chooseCandidates(head, tail, from.counts(distinct))
	newMyers(from, to).compare(0, len(from.candidates), 0, len(to.candidates))
	from.slideChanges(to)
	to.slideChanges(from)
	return from.changed, to.changed
}

// CommonPrefix counts the leading elements that a and b share.
func CommonPrefix[T comparable](a, b []T) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

func commonSuffix[T comparable](a, b []T) int {
	n := 0
	for n < len(a) && n < len(b) && a[len(a)-1-n] == b[len(b)-1-n] {
		n++
	}
	return n
}

// roughSqrt returns the power of two just above the square root of n.
func roughSqrt(n int) int { return 1 << ((bits.Len(uint(n)) + 1) / 2) }

// diffSide is one of the two files of a diff.
type diffSide struct {
	lines      []int32 // equal lines have equal numbers
	changed    []bool  // by line
	candidates []int32 // the lines that may have a match, by number
	places     []int32 // where each candidate is in lines
}

func (s *diffSide) counts(distinct int) []int32 {
	counts := make([]int32, distinct)
	for _, line := range s.lines {
		counts[line]++
	}
	return counts
}

// chooseCandidates marks a line as changed if the other file lacks it, or if it
// is a frequent line, such as a blank, amid lines that the other file lacks.
func (s *diffSide) chooseCandidates(head, tail int, inOther []int32) {
	const window = 100
	end, often := len(s.lines)-tail, int32(min(roughSqrt(len(s.lines)), 1024))
	s.candidates, s.places = make([]int32, 0, end-head), make([]int32, 0, end-head)
	neighbours := func(i, step int) (lacking, frequent int) {
		for j := i + step; j >= max(head, i-window) && j < min(end, i+window+1); j += step {
			switch n := inOther[s.lines[j]]; {
			case n == 0:
				lacking++
			case n >= often:
				frequent++
			default:
				return lacking, frequent
			}
		}
		return lacking, frequent
	}
	for i := head; i < end; i++ {
		s.changed[i] = inOther[s.lines[i]] == 0
		if inOther[s.lines[i]] >= often {
			lackingAbove, frequentAbove := neighbours(i, -1)
			lackingBelow, frequentBelow := neighbours(i, 1)
			s.changed[i] = lackingAbove > 0 && lackingBelow > 0 &&
				lackingAbove+lackingBelow > 3*(frequentAbove+frequentBelow+2)
		}
		if !s.changed[i] {
			s.candidates, s.places = append(s.candidates, s.lines[i]), append(s.places, int32(i))
		}
	}
}

// slideChanges moves each run of changed lines as far down as equal lines allow, joining
// the runs that it meets. A run that can line up with a change in other stays there.
func (s *diffSide) slideChanges(other *diffSide) {
	// facing[n] says whether other has a change after its first n unchanged lines.
	facing, n := make([]bool, len(other.lines)+1), 0
	for _, changed := range other.changed {
		if facing[n] = facing[n] || changed; !changed {
			n++
		}
	}
	var start, end, above int // the run, and the number of unchanged lines above it
	grow := func() {
		for start > 0 && s.changed[start-1] {
			start--
		}
		for end < len(s.lines) && s.changed[end] {
			end++
		}
	}
	up := func() bool {
		if start == 0 || s.lines[start-1] != s.lines[end-1] {
			return false
		}
		start, end, above = start-1, end-1, above-1
		s.changed[start], s.changed[end] = true, false
		grow()
		return true
	}
	down := func() bool {
		if end == len(s.lines) || s.lines[start] != s.lines[end] {
			return false
		}
		s.changed[start], s.changed[end] = false, true
		start, end, above = start+1, end+1, above+1
		grow()
		return true
	}
	for ; start < len(s.lines); start, end, above = end+1, end+1, above+1 {
		if grow(); start == end {
			continue
		}
		faced := false
		for size := 0; size != end-start; {
			size = end - start
			for moved := true; moved; {
				moved = up()
			}
			for faced = facing[above]; down(); {
				faced = faced || facing[above]
			}
		}
		for faced && !facing[above] {
			up()
		}
	}
}

// myers is the linear-space algorithm of "An O(ND) Difference Algorithm and Its
// Variations". A point (x, y) lies before line x of a and line y of b, on diagonal x-y.
type myers struct {
	a, b              *diffSide
	forward, backward []int // the furthest x on each diagonal
	zero              int   // the index of diagonal 0
}

func newMyers(a, b *diffSide) myers {
	diagonals := len(a.candidates) + len(b.candidates) + 3
	return myers{a, b, make([]int, diagonals), make([]int, diagonals), len(b.candidates) + 1}
}

// compare marks the changes between candidates x0 to x1 of a, and y0 to y1 of b.
func (m myers) compare(x0, x1, y0, y1 int) {
	head := CommonPrefix(m.a.candidates[x0:x1], m.b.candidates[y0:y1])
	x0, y0 = x0+head, y0+head
	tail := commonSuffix(m.a.candidates[x0:x1], m.b.candidates[y0:y1])
	x1, y1 = x1-tail, y1-tail
	if x0 < x1 && y0 < y1 {
		x, y := m.middle(x0, x1, y0, y1)
		m.compare(x0, x, y0, y)
		m.compare(x, x1, y, y1)
		return
	}
	for _, i := range m.a.places[x0:x1] {
		m.a.changed[i] = true
	}
	for _, i := range m.b.places[y0:y1] {
		m.b.changed[i] = true
	}
}

// middle searches from both corners and returns the point at which the searches
// meet. If that takes too many edits, it returns the furthest point so far, so
// that the time stays near linear whatever the files hold.
func (m myers) middle(x0, x1, y0, y1 int) (int, int) {
	const maxEdits = 256
	a, b, z := m.a.candidates, m.b.candidates, m.zero
	// widen returns the diagonals that one more edit reaches, and puts a sentinel on each side.
	widen := func(furthest []int, low, high, fence int) (int, int) {
		if low--; low < x0-y1 {
			low += 2
		} else {
			furthest[z+low-1] = fence
		}
		if high++; high > x1-y0 {
			high -= 2
		} else {
			furthest[z+high+1] = fence
		}
		return low, high
	}
	forwardLow, forwardHigh, backwardLow, backwardHigh := x0-y0, x0-y0, x1-y1, x1-y1
	odd := (forwardLow-backwardLow)%2 != 0
	m.forward[z+forwardLow], m.backward[z+backwardLow] = x0, x1
	bestX, bestY := x0, y0
	for range maxEdits {
		forwardLow, forwardHigh = widen(m.forward, forwardLow, forwardHigh, -1)
		for k := forwardHigh; k >= forwardLow; k -= 2 {
			x := max(m.forward[z+k-1]+1, m.forward[z+k+1])
			if x <= x1 && x-k <= y1 {
				if x += CommonPrefix(a[x:x1], b[x-k:y1]); 2*x-k > bestX+bestY {
					bestX, bestY = x, x-k
				}
			}
			if m.forward[z+k] = x; odd && backwardLow <= k && k <= backwardHigh && m.backward[z+k] <= x {
				return x, x - k
			}
		}
		backwardLow, backwardHigh = widen(m.backward, backwardLow, backwardHigh, math.MaxInt)
		for k := backwardHigh; k >= backwardLow; k -= 2 {
			x := min(m.backward[z+k-1], m.backward[z+k+1]-1)
			if x >= x0 && x-k >= y0 {
				x -= commonSuffix(a[x0:x], b[y0:x-k])
			}
			if m.backward[z+k] = x; !odd && forwardLow <= k && k <= forwardHigh && x <= m.forward[z+k] {
				return x, x - k
			}
		}
	}
	return bestX, bestY
}
