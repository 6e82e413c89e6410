package mirrors

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sandbox/sandbox/internal/redact"
)

// A guest sees a token in a mirror's path as that many asterisks. The gateway masks it in replies in
// the same way, so the links in an index lead back through FillTokens.

// plainWord matches the words that people name a repository with: pypi, maven2, PublicPackages, EU.
var plainWord = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:(?:[A-Z]?[a-z]{2,})*|[a-z]|[A-Z]{1,5})[0-9]{0,2}$`)
})

// isToken reports whether a segment of a path could be a credential. It errs towards yes, since
// downloads work with a hidden name too.
func isToken(segment string) bool {
	const longestWord, longestNumber = 15, 10
	if len(segment) < redact.MinLength || strings.Trim(segment, "*") == "" {
		return false
	}
	if strings.Trim(segment, "0123456789") == "" {
		return len(segment) > longestNumber
	}
	words := strings.FieldsFunc(segment, func(r rune) bool { return strings.ContainsRune("-_.@", r) })
	return slices.ContainsFunc(words, func(word string) bool { return len(word) > longestWord || !plainWord().MatchString(word) })
}

func segmentsOf(u *url.URL) []string { return strings.Split(u.EscapedPath(), "/") }

func tokensOf(u *url.URL) []string {
	return slices.DeleteFunc(segmentsOf(u), func(segment string) bool { return !isToken(segment) })
}

// hideTokens returns text with the tokens of its URLs hidden.
func hideTokens(text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	return urls().ReplaceAllStringFunc(text, func(address string) string {
		u, err := url.Parse(address)
		if err != nil {
			return ""
		}
		segments := segmentsOf(u)
		for i, segment := range segments {
			if isToken(segment) {
				segments[i] = strings.Repeat("*", len(segment))
			}
		}
		return (&url.URL{Scheme: u.Scheme, Host: u.Host}).String() + strings.Join(segments, "/")
	})
}

// Tokens returns the tokens in the paths of the mirrors.
func (l List) Tokens() (tokens []string) {
	for _, m := range l {
		tokens = append(tokens, m.tokens...)
	}
	return tokens
}

// FillTokens puts the tokens back into an escaped path. A token goes only where its mirror's URL has
// it, after the same segments. Of several mirrors, the one that shares most of the path counts.
func (l List) FillTokens(path string) string {
	asked := strings.Split(path, "/")
	var shared []string
	for _, m := range l {
		own, n := segmentsOf(m.URL), 0
		for n < min(len(own), len(asked)) && (asked[n] == own[n] || slices.Contains(m.tokens, own[n]) && standsFor(asked[n], own[n])) {
			n++
		}
		if n > len(shared) {
			shared = own[:n]
		}
	}
	return strings.Join(slices.Concat(shared, asked[len(shared):]), "/")
}

// standsFor reports whether segment is a hidden token. Its first bytes are ignored, since a
// redact.Set lets those through when a packet ends among them.
func standsFor(segment, token string) bool {
	const unmasked = 3
	plain, err := url.PathUnescape(segment)
	return err == nil && len(plain) == len(token) && strings.Trim(plain[unmasked:], "*") == ""
}
