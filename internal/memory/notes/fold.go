package notes

import (
	"encoding/binary"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// folder rewrites text so that spellings which a reader takes for the same word
// are the same bytes: without case, accents or width. Lines stay where they are.
type folder struct {
	known map[rune]string
}

// fold appends the folded form of s to out.
func (f *folder) fold(out, s []byte) []byte {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for len(s) > 0 {
		// Most text is ASCII, which is lowered eight bytes at a time.
		for ; len(s) >= 8; s = s[8:] {
			w := binary.LittleEndian.Uint64(s)
			if w&highs != 0 {
				break
			}
			upper := (w + (0x80-'A')*ones) &^ (w + (0x7f-'Z')*ones) & highs
			out = binary.LittleEndian.AppendUint64(out, w|upper>>2)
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

func (f *folder) foldRune(r rune) string {
	if folded, ok := f.known[r]; ok {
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
