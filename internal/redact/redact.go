// Package redact finds secret values in text and hides them.
//
// A Set finds a value as it is, escaped for JSON or a URL, and in base64, hex or
// UTF-16. The caller chooses the replacement: Stars and Reader keep the length,
// and Named puts in the secret's name. A PageSet also finds the looser forms
// that a web page can give a value.
//
// Redaction guards against an echo or an accident. It cannot stop a program that
// sets out to leak a value, which can always invent another encoding.
package redact

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"iter"
	"slices"
)

const (
	// MinLength is the length in bytes of the shortest value that a Set hides. A
	// shorter one, such as "true", would occur by chance in downloads and notes.
	MinLength = 8
	// minPINLength replaces MinLength in a Set that has PINs set.
	minPINLength = gramSize
)

// A search first samples gramSize bytes of the text at every stride, and then looks
// only for the forms that a sample could be part of. Its time therefore depends
// little on the number of forms.
const (
	gramSize   = 4
	maxStride  = 16
	filterBits = 15
)

// Set holds the values to hide. The zero Set is empty. Any number of goroutines
// may use a Set while none calls Add.
type Set struct {
	// PINs makes Add accept values of 4 bytes or more. It suits output in which a
	// leaked PIN is worse than a chance match.
	PINs bool

	forms  []form
	stride int      // short enough for one sample to fall within any form
	filter []uint64 // a bit for the hash of each gram that a sample could hit
}

// form is one encoding of a value.
type form struct {
	text []byte
	name string
	// label is what Named puts in place of text.
	label []byte
	// minHeld is the shortest prefix of text that a Reader holds back.
	minHeld int
}

// Add adds a value, unless it is too short. Only Named uses the name.
func (s *Set) Add(name, value string) {
	if len(value) < MinLength && (!s.PINs || len(value) < minPINLength) {
		return
	}
	label := "[secret " + name + "]"
	s.add(form{[]byte(value), name, []byte(label), minHeldPlain})
	for _, text := range encodings(value) {
		s.add(form{[]byte(text), name, []byte(label), minHeldEncoded})
	}
	for _, order := range []binary.AppendByteOrder{binary.LittleEndian, binary.BigEndian} {
		s.add(form{toUTF16(value, order), name, toUTF16(label, order), minHeldEncoded})
	}
}

func (s *Set) add(f form) {
	if s.filter == nil {
		s.filter, s.stride = make([]uint64, 1<<filterBits/64), maxStride
	}
	s.forms, s.stride = append(s.forms, f), min(s.stride, len(f.text)-gramSize+1)
	for at := range s.stride {
		word, bit := filterSlot(gramAt(f.text, at))
		s.filter[word] |= bit
	}
}

// IsEmpty reports whether s has nothing to hide.
func (s *Set) IsEmpty() bool { return len(s.forms) == 0 }

func gramAt(text []byte, at int) uint32 { return binary.LittleEndian.Uint32(text[at:]) }

func filterSlot(gram uint32) (word uint32, bit uint64) {
	hash := gram * 0x9e3779b1 >> (32 - filterBits)
	return hash / 64, 1 << (hash % 64)
}

// matches yields the start and end of every occurrence in text, overlapping ones included.
func (s *Set) matches(text []byte) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		if s.IsEmpty() {
			return
		}
		sampled := map[uint32]bool{}
		for at := 0; at+gramSize <= len(text); at += s.stride {
			if word, bit := filterSlot(gramAt(text, at)); s.filter[word]&bit != 0 {
				sampled[gramAt(text, at)] = true
			}
		}
		for _, f := range s.forms {
			isCandidate := false
			for at := range s.stride {
				isCandidate = isCandidate || sampled[gramAt(f.text, at)]
			}
			for at := 0; isCandidate; at++ {
				next := bytes.Index(text[at:], f.text)
				if at += next; next < 0 {
					break
				}
				if !yield(at, at+len(f.text)) {
					return
				}
			}
		}
	}
}

func (s *Set) occursIn(text []byte) bool {
	for range s.matches(text) {
		return true
	}
	return false
}

// star writes asterisks into out wherever text has a value.
func (s *Set) star(out, text []byte) {
	for start, end := range s.matches(text) {
		for i := start; i < end; i++ {
			out[i] = '*'
		}
	}
}

// Stars returns text with each value overwritten by as many asterisks, so that lengths,
// ranges, WebSocket frames and JSON strings stay valid. It does not modify text.
func (s *Set) Stars(text []byte) []byte {
	if !s.occursIn(text) {
		return text
	}
	out := slices.Clone(text)
	s.star(out, text)
	return out
}

// StarsString is Stars for a string.
func (s *Set) StarsString(text string) string { return string(s.Stars([]byte(text))) }

// Hit is the first place at which a text holds one form of a secret.
type Hit struct {
	Name string
	Line int
}

// Named returns text with each value replaced by "[secret NAME]", and the hits in
// order of line. It does not modify text. The result does not depend on the order
// in which the values were added.
func (s *Set) Named(text []byte) (masked []byte, hits []Hit) {
	if !s.occursIn(text) {
		return text, nil
	}
	longestFirst := func(a, b form) int { // since one value may contain another
		return cmp.Or(len(b.text)-len(a.text), cmp.Compare(a.name, b.name))
	}
	for _, f := range slices.SortedStableFunc(slices.Values(s.forms), longestFirst) {
		if before, _, found := bytes.Cut(text, f.text); found {
			hits = append(hits, Hit{f.name, 1 + bytes.Count(before, []byte("\n"))})
			text = bytes.ReplaceAll(text, f.text, f.label)
		}
	}
	slices.SortStableFunc(hits, func(a, b Hit) int { return a.Line - b.Line })
	return text, hits
}

// NamedString is Named for a string.
func (s *Set) NamedString(text string) (string, []Hit) {
	masked, hits := s.Named([]byte(text))
	return string(masked), hits
}
