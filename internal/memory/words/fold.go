// Package words finds the words of a question in text, in their other forms too
// and in any script. It knows nothing of notes or of ranking.
package words

import (
	"encoding/binary"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Folder rewrites text so that spellings which a reader takes for the same word
// are the same bytes: without case, accents or width. Lines stay where they are.
type Folder struct {
	near    *[nearRunes]string // a table is quicker than a map, and holds most alphabets
	known   map[rune]string
	repeats int // of runes in known
}

const nearRunes = 0x3100

// The lowest and the highest bit of each of eight bytes.
const ones, highs = 0x0101010101010101, 0x8080808080808080

// within sets the high bit of each of eight ASCII bytes that lies from first to last.
func within(w, first, last uint64) uint64 {
	return (w + (0x80-first)*ones) &^ (w + (0x7f-last)*ones) & highs
}

// Fold returns the folded form of s.
func Fold(s string) string { return string(new(Folder).Append(nil, []byte(s))) }

// Append appends the folded form of s to out.
func (f *Folder) Append(out, s []byte) []byte {
	for len(s) > 0 {
		// Most text is ASCII, which is lowered eight bytes at a time.
		for ; len(s) >= 8; s = s[8:] {
			w := binary.LittleEndian.Uint64(s)
			if w&highs != 0 {
				break
			}
			out = binary.LittleEndian.AppendUint64(out, w|within(w, 'A', 'Z')>>2)
		}
		r, size := utf8.DecodeRune(s)
		switch {
		case size == 0:
		case r < utf8.RuneSelf:
			out = append(out, byte(unicode.ToLower(r)))
		case r >= 0x4e00 && r <= 0x9fff: // Han has no other forms
			out = append(out, s[:size]...)
		default:
			out = append(out, f.foldRune(r)...)
		}
		s = s[size:]
	}
	return out
}

func (f *Folder) foldRune(r rune) string {
	if f.near != nil && r < nearRunes && f.near[r] != "" {
		return f.near[r]
	}
	if folded, ok := f.known[r]; ok {
		// A table would cost more than it saves on a text with few such runes.
		if f.repeats++; f.repeats > nearRunes && r < nearRunes {
			if f.near == nil {
				f.near = new([nearRunes]string)
			}
			f.near[r] = folded
		}
		return folded
	}
	var folded []rune
	for _, part := range norm.NFKD.String(string(r)) {
		switch part = unicode.ToLower(unicode.ToUpper(part)); {
		case part >= 0x300 && part <= 0x36f: // an accent; the marks of other scripts are letters in effect
		case part == 'ß':
			folded = append(folded, 's', 's')
		case part == '’':
			folded = append(folded, '\'')
		default:
			folded = append(folded, part)
		}
	}
	if f.known == nil {
		f.known = map[rune]string{}
	}
	f.known[r] = string(folded)
	return f.known[r]
}
