package redact

import (
	"cmp"
	"fmt"
	"html"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Mark is what a PageSet puts in place of a value, whatever its length.
const Mark = "[masked]"

// PageSet holds the values to hide in the text of web pages. The zero PageSet is empty.
//
// It matches only whole values. If parts were masked too, an agent could have a
// page show its guesses, and learn a value one character at a time.
type PageSet struct {
	secrets  map[string]*regexp.Regexp
	literals []string
	done     <-chan struct{}
}

// Until returns a PageSet that stops looking once done is closed, and then hides all of a text.
func (s PageSet) Until(done <-chan struct{}) PageSet {
	s.done = done
	return s
}

func (s PageSet) isDone() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// Add hides a secret in any letter case, spaced out, escaped, or in base64 or hex. The
// secret must be UTF-8. MinLength does not apply, since a form may ask for a code of any length.
func (s *PageSet) Add(secret string) {
	if secret == "" || s.secrets[secret] != nil {
		return
	}
	if s.secrets == nil {
		s.secrets = map[string]*regexp.Regexp{}
	}
	forms := []string{loosePattern(secret)}
	for _, encoded := range encodings(secret) {
		forms = append(forms, regexp.QuoteMeta(encoded))
	}
	s.secrets[secret] = regexp.MustCompile("(?i)" + strings.Join(forms, "|"))
}

// With returns a copy of s that also hides values. It is for values that come in large
// numbers, such as cookies, and finds them only as they are, URL-escaped or URL-unescaped.
func (s PageSet) With(values []string) PageSet {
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

// loosePattern matches secret with each character written in any of several ways, and gaps between them.
func loosePattern(secret string) string {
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

// cover reports for each byte of text whether it is part of a value, or nil if none is.
func (s PageSet) cover(text string) (covered []bool) {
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
func (s PageSet) Text(text string) string { return s.Pieces([]string{text})[0] }

// Pieces is Text for a text in pieces, which a value may span. Every piece that
// holds part of a value is changed, and the first of them gets the Mark.
func (s PageSet) Pieces(pieces []string) []string {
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
