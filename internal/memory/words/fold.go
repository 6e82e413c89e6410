// Package words finds the words of a question in text, including their inflected
// forms, in any script. It knows nothing of notes or of ranking.
package words

import (
	"encoding/binary"
	"slices"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Normalizer folds text: it removes differences of case, accents and character
// width, so that spellings of one word have the same bytes. Line breaks are kept.
type Normalizer struct {
	// Both caches are filled on demand. pairs is the fast path for runes that take two
	// bytes before and after folding, as those of most alphabets do.
	pairs *[1 << 11]uint16
	pages map[rune]*[256]string // by all but a rune's last byte
}

// The lowest and the highest bit of each of eight bytes.
const ones, highs = 0x0101010101010101, 0x8080808080808080

// inRange sets the high bit of each of the eight ASCII bytes in w that is from first to last.
func inRange(w, first, last uint64) uint64 {
	return (w + (0x80-first)*ones) &^ (w + (0x7f-last)*ones) & highs
}

// Fold returns the folded form of s.
func Fold(s string) string { return string(new(Normalizer).Append(nil, []byte(s))) }

// Append appends the folded form of s to out. A byte that is not UTF-8 becomes U+FFFD.
func (f *Normalizer) Append(out, s []byte) []byte {
	for len(s) > 0 {
		out = slices.Grow(out, len(s))
		n := f.foldPlain(out[len(out):len(out)+len(s)], s)
		if out, s = out[:len(out)+n], s[n:]; len(s) > 0 {
			r, size := utf8.DecodeRune(s)
			out, s = append(out, f.foldRune(r)...), s[size:]
		}
	}
	return out
}

// foldPlain is the fast path. It folds the longest prefix of s that is known to keep
// its length into out, and returns that length.
func (f *Normalizer) foldPlain(out, s []byte) (n int) {
	for out = out[:len(s)]; n < len(s); {
		switch b := s[n]; {
		case b < utf8.RuneSelf:
			out[n] = b | byte(inRange(uint64(b), 'A', 'Z')>>2)
			// Most text is ASCII, which is lowered eight bytes at a time.
			for n++; n+8 <= len(s); n += 8 {
				w := binary.LittleEndian.Uint64(s[n:])
				if w&highs != 0 {
					break
				}
				binary.LittleEndian.PutUint64(out[n:], w|inRange(w, 'A', 'Z')>>2)
			}
		case b&0xe0 == 0xc0 && n+2 <= len(s) && s[n+1]&0xc0 == 0x80 && f.pairs != nil:
			pair := f.pairs[uint16(b&0x1f)<<6|uint16(s[n+1]&0x3f)]
			if pair == 0 {
				return n
			}
			binary.LittleEndian.PutUint16(out[n:], pair)
			n += 2
		case b >= 0xe4 && b <= 0xe9 && n+3 <= len(s) && s[n+1]&0xc0 == 0x80 && s[n+2]&0xc0 == 0x80: // Han has no other forms
			out[n], out[n+1], out[n+2] = b, s[n+1], s[n+2]
			n += 3
		default:
			return n
		}
	}
	return n
}

func (f *Normalizer) foldRune(r rune) string {
	if f.pages == nil {
		f.pairs, f.pages = new([1 << 11]uint16), map[rune]*[256]string{}
	}
	page := f.pages[r>>8]
	if page == nil {
		page = new([256]string)
		f.pages[r>>8] = page
	}
	folded := &page[byte(r)]
	if *folded == "" {
		if *folded = foldedForm(r); int(r) < len(f.pairs) && len(*folded) == 2 {
			f.pairs[r] = binary.LittleEndian.Uint16([]byte(*folded))
		}
	}
	return *folded
}

// foldedForm returns the folded form of r.
func foldedForm(r rune) string {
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
	return string(folded)
}
