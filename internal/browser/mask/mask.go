// Package mask finds values in what a page shows, in the forms that pages give them.
//
// It matches only whole values. If a part were masked too, an agent could have a
// page show its guesses, and learn a value one character at a time.
package mask

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"html"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Mark stands for a value, whatever its length.
const Mark = "[masked]"

// Set is the values to hide. The zero Set has none.
type Set struct {
	secrets  map[string]*regexp.Regexp
	literals []string
	done     <-chan struct{}
}

// Until returns a Set that stops looking once done is closed, and then hides all of a text.
func (s Set) Until(done <-chan struct{}) Set {
	s.done = done
	return s
}

func (s Set) isDone() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// Add hides a secret, which must be UTF-8, in any case, spaced out, escaped, or in base64 or hex.
func (s *Set) Add(secret string) {
	if secret == "" || s.secrets[secret] != nil {
		return
	}
	if s.secrets == nil {
		s.secrets = map[string]*regexp.Regexp{}
	}
	forms := []string{spelled(secret)}
	for _, encoded := range encodings(secret) {
		forms = append(forms, regexp.QuoteMeta(encoded))
	}
	s.secrets[secret] = regexp.MustCompile("(?i)" + strings.Join(forms, "|"))
}

// With returns s and values that there can be many of, such as cookies. They are
// found only as they are, and with or without a URL's escapes.
func (s Set) With(values []string) Set {
	s.literals = slices.Clone(s.literals)
	for _, value := range values {
		plain, _ := url.QueryUnescape(value)
		s.literals = append(s.literals, value, cmp.Or(plain, value), url.QueryEscape(value))
	}
	slices.Sort(s.literals)
	s.literals = slices.DeleteFunc(slices.Compact(s.literals), func(value string) bool { return value == "" })
	return s
}

// gap is what a page may put between two characters to lay them out.
const gap = `(?:[\s\pZ\p{Cf}+-]|%20)*`

func spelled(secret string) string {
	isGap := func(r rune) bool { return unicode.IsSpace(r) || r == '-' }
	var characters []string
	for _, r := range secret {
		var percent, utf string
		for _, b := range []byte(string(r)) {
			percent += fmt.Sprintf("%%(?:25)*%02x", b)
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			utf += fmt.Sprintf(`\\u%04x`, unit)
		}
		forms := fmt.Sprintf(`%s|%s|&#0*%d;|&#x0*%[3]x;|%s`, percent, utf, r, regexp.QuoteMeta(html.EscapeString(string(r))))
		if r == '"' {
			forms += "|&quot;"
		}
		character := fmt.Sprintf(`(?:%s|\\?%s)`, forms, regexp.QuoteMeta(string(r)))
		// Pages regroup the digits of a card, and collapse spaces.
		if isGap(r) && strings.TrimFunc(secret, isGap) != "" {
			character += "?"
		}
		characters = append(characters, character)
	}
	return strings.Join(characters, gap)
}

// encodings has base64 at each of the three offsets that a value can have in a longer text.
func encodings(secret string) (forms []string) {
	const shortest = 8 // or it would be found by chance
	forms = []string{hex.EncodeToString([]byte(secret))}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		for offset := range 3 {
			text := encoding.EncodeToString(append(make([]byte, offset), secret...))
			first, end := (offset*8+5)/6, (offset+len(secret))*8/6
			forms = append(forms, text[first:max(first, end)])
		}
	}
	return slices.DeleteFunc(forms, func(form string) bool { return len(form) < shortest })
}

// cover reports for each byte of text whether it is part of a value, or nil if none is.
func (s Set) cover(text string) (covered []bool) {
	mark := func(from, to int) {
		if covered == nil {
			covered = make([]bool, len(text))
		}
		for i := from; i < to; i++ {
			covered[i] = true
		}
	}
	for _, pattern := range s.secrets {
		if s.isDone() {
			break
		}
		for _, span := range pattern.FindAllStringIndex(text, -1) {
			mark(span[0], span[1])
		}
	}
	for _, value := range s.literals {
		if s.isDone() {
			break
		}
		for at := 0; ; at += len(value) {
			next := strings.Index(text[at:], value)
			if next < 0 {
				break
			}
			at += next
			mark(at, at+len(value))
		}
	}
	if s.isDone() {
		mark(0, len(text))
	}
	return covered
}

// Text returns text with a Mark for each value.
func (s Set) Text(text string) string { return s.Pieces([]string{text})[0] }

// Pieces is Text for a text in pieces, which a value may span. Every piece with
// a part of one is changed, and the first gets the Mark.
func (s Set) Pieces(pieces []string) []string {
	covered := s.cover(strings.Join(pieces, ""))
	if covered == nil {
		return pieces
	}
	masked, at := make([]string, len(pieces)), 0
	for i, piece := range pieces {
		var out strings.Builder
		for _, b := range []byte(piece) {
			if !covered[at] {
				out.WriteByte(b)
			} else if at == 0 || !covered[at-1] {
				out.WriteString(Mark)
			}
			at++
		}
		masked[i] = out.String()
	}
	return masked
}
