package words

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"
	"unicode/utf8"
)

// Match is a position in folded text that matches a term.
type Match struct {
	At       int // in bytes
	Term     int
	Strength float64 // at most Same
}

// A Finder skips most words with a shift-or prefilter. The state has one lane for the byte
// before a word, and one for each of the word's first bytes. The wanted prefixes are split
// into groups, and each lane has one bit per group, which stays clear while the text matches.
// An extra lane keeps the previous byte's result, so the loop can take two bytes at a time.
const (
	groups     = 10
	startBytes = 4
	lane       = 1<<groups - 1
	thisByte   = lane << (startBytes * groups)
	byteBefore = thisByte << groups
)

// Finder finds terms in folded text. It is not safe for concurrent use.
type Finder struct {
	terms   []Term
	rejects [256]uint64 // for each byte, the lanes and groups that it does not match
	phrases []phrase
	known   map[string][]Match // by word, since stemming costs more than all the rest
	recent  [1 << recentBits]shortWord
}

// shortWord is an entry of a cache in front of Finder.known, for ASCII words that
// fit in a uint64. Most words do, and a common word can occur a million times.
type shortWord struct {
	letters uint64
	matches []Match
}

const recentBits = 11

type phrase struct {
	text []byte
	term int
	// If set, that end of the phrase must lie at a word boundary in the text.
	opensWord, closesWord bool
}

// NewFinder returns a Finder for terms. Match.Term is an index into terms.
func NewFinder(terms []Term) *Finder {
	f := &Finder{terms: terms, known: map[string][]Match{}}
	var starts []string
	for i, t := range terms {
		for _, p := range t.phrases {
			first, _ := utf8.DecodeRuneInString(p)
			last, _ := utf8.DecodeLastRuneInString(p)
			f.phrases, starts = append(f.phrases, phrase{[]byte(p), i, isWordRune(first), isWordRune(last)}), append(starts, p)
		}
		if t.stem != "" {
			for _, s := range spellings(t.Text) {
				starts = append(starts, firstRunes(s, 3)) // all that a similar word must share
			}
		}
		for _, word := range t.related {
			starts = append(starts, spellings(word)...)
		}
	}
	// Sorting puts similar prefixes in one group, which gives fewer false positives.
	slices.Sort(starts)
	starts = slices.CompactFunc(starts, func(a, b string) bool { return a[:min(len(a), startBytes)] == b[:min(len(b), startBytes)] })
	for b := range f.rejects {
		f.rejects[b] = 1<<((startBytes+1)*groups) - 1
	}
	for i, start := range starts {
		f.accept(start, i*groups/len(starts))
	}
	return f
}

func firstRunes(s string, n int) string {
	for at := range s {
		if n--; n < 0 {
			return s[:at]
		}
	}
	return s
}

func (f *Finder) accept(start string, group int) {
	first, _ := utf8.DecodeRuneInString(start)
	inWord := !isWordRune(first)
	for b := range f.rejects {
		if inWord || b >= utf8.RuneSelf || !isWordRune(rune(b)) {
			f.rejects[b] &^= 1 << group
		}
		for i := range startBytes {
			if i >= len(start) || start[i] == byte(b) {
				f.rejects[b] &^= 1 << ((i+1)*groups + group)
			}
		}
	}
}

// Append appends the matches in folded text to found, in their order.
func (f *Finder) Append(found []Match, folded []byte) []Match {
	at, state := 0, ^uint64(lane)|f.rejects[' ']
	for at+2 <= len(folded) {
		at, state = advance(&f.rejects, folded, at, state)
		if state&byteBefore != byteBefore {
			found = f.appendAt(found, folded, at-1-startBytes)
		}
		if state&thisByte != thisByte {
			found = f.appendAt(found, folded, at-startBytes)
		}
	}
	for at = max(at-startBytes+1, 0); at < len(folded); at++ { // too near the end to fill the lanes
		found = f.appendAt(found, folded, at)
	}
	return found
}

// advance consumes pairs of bytes until a wanted prefix may have ended. It is not
// inlined, so that this hot loop keeps its values in registers.
//
//go:noinline
func advance(rejects *[256]uint64, s []byte, at int, state uint64) (int, uint64) {
	i := uint(at) + 1
	for ; i < uint(len(s)); i += 2 {
		if state = state<<(2*groups) | (rejects[s[i-1]]<<groups | rejects[s[i]]); ^state&(thisByte|byteBefore) != 0 {
			return int(i) + 1, state
		}
	}
	return int(i) - 1, state
}

func (f *Finder) appendAt(found []Match, s []byte, at int) []Match {
	if !utf8.RuneStart(s[at]) {
		return found
	}
	inWord := false
	if at > 0 && s[at-1] != ' ' {
		before, _ := utf8.DecodeLastRune(s[:at])
		inWord = isWordRune(before)
	}
	for _, p := range f.phrases {
		if bytes.HasPrefix(s[at:], p.text) && (!p.opensWord || !inWord) && (!p.closesWord || wordLength(s[at+len(p.text):]) == 0) {
			found = append(found, Match{at, p.term, Same})
		}
	}
	if inWord {
		return found
	}
	for _, m := range f.matchesOf(s[at:]) {
		found = append(found, Match{at, m.Term, m.Strength})
	}
	return found
}

// matchesOf returns the terms that the word at the start of s matches.
func (f *Finder) matchesOf(s []byte) []Match {
	letters := shortLetters(s)
	entry := &f.recent[letters*0x9e3779b97f4a7c15>>(64-recentBits)]
	if letters != 0 && entry.letters == letters {
		return entry.matches
	}
	word := s[:wordLength(s)]
	matches, ok := f.known[string(word)]
	if !ok {
		matches = f.classify(string(word))
	}
	*entry = shortWord{letters, matches}
	return matches
}

// shortLetters returns the bytes of the word at the start of s, if it is up to
// eight ASCII letters and digits, and else 0.
func shortLetters(s []byte) uint64 {
	if len(s) <= 8 {
		return 0
	}
	w := binary.LittleEndian.Uint64(s)
	size := bits.TrailingZeros64(highs&^((inRange(w&^highs, 'a', 'z')|inRange(w&^highs, '0', '9'))&^w)) / 8
	if next := s[size]; next >= utf8.RuneSelf || isAlphanumeric(rune(next)) {
		return 0
	}
	return w & (1<<(8*size) - 1)
}

func wordLength(s []byte) (n int) {
	for n < len(s) {
		if isAlphanumeric(rune(s[n])) {
			n++
			continue
		}
		r, size := utf8.DecodeRune(s[n:])
		if !isWordRune(r) {
			break
		}
		n += size
	}
	return n
}

func (f *Finder) classify(word string) (matches []Match) {
	const longestWord, maxKnown = 256, 1 << 16
	if word == "" || len(word) > longestWord {
		return nil
	}
	root := stem(word)
	for i := range f.terms {
		if strength := f.terms[i].strength(word, root); strength > 0 {
			matches = append(matches, Match{Term: i, Strength: strength})
		}
	}
	if len(f.known) < maxKnown {
		f.known[word] = matches
	}
	return matches
}

// Covers returns the bit set of the terms that together make up a folded name, or 0
// if some word of the name matches no term.
func (f *Finder) Covers(name string) (terms uint64) {
	covered := make([]bool, len(name))
	for _, m := range f.Append(nil, []byte(name)) {
		if m.Strength < Inflected {
			continue
		}
		size := wordLength([]byte(name[m.At:]))
		if text := f.terms[m.Term].Text; strings.HasPrefix(name[m.At:], text) {
			size = max(size, len(text))
		}
		for i := range size {
			covered[m.At+i] = true
		}
		terms |= 1 << m.Term
	}
	rest := []byte(name)
	for i := range rest {
		if covered[i] {
			rest[i] = ' '
		}
	}
	if slices.ContainsFunc(Split(string(rest)), func(word string) bool { return !isStopWord(word) }) {
		return 0
	}
	return terms
}
