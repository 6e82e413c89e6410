package tools

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/sandbox/sandbox/internal/secrets"
)

const (
	// shortestMasked is the length of a PIN. Anything less is in every text by chance.
	shortestMasked = 4
	// maskMargin is how far past its limit an output must be read to hold all of
	// a secret that begins within it, however that is escaped.
	maskMargin = 6 * secrets.MaxValue
	// maxPassing bounds the forms of the values that actions have had masked.
	maxPassing = 4096
)

// masker overwrites values with as many asterisks, so that JSON stays valid. It
// guards against an echo, and not against a tool that sets out to leak.
type masker struct {
	mu sync.Mutex
	// kept is never shortened: a secret that was taken away may still be good.
	kept, passing []string
}

func (m *masker) keep(value string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.kept = withForms(m.kept, value)
}

func (m *masker) add(value string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.passing = withForms(m.passing, value)
	m.passing = m.passing[max(0, len(m.passing)-maxPassing):]
}

// withForms adds value as it is, and as JSON, a URL and base64 have it.
func withForms(known []string, value string) []string {
	if len(value) < shortestMasked {
		return known
	}
	unquote := func(quoted []byte) string { return string(quoted[1 : len(quoted)-1]) }
	plain := unquote(encode(value))
	forHTML, _ := json.Marshal(value)
	forms := []string{value, plain, strings.ReplaceAll(plain, "/", `\/`), unquote(forHTML), url.QueryEscape(value), url.PathEscape(value)}
	// Within a longer text, base64 can begin at any of three places.
	for skip := range 3 {
		if whole := value[skip:][:(len(value)-skip)/3*3]; len(whole) >= 6 {
			forms = append(forms, base64.StdEncoding.EncodeToString([]byte(whole)), base64.URLEncoding.EncodeToString([]byte(whole)))
		}
	}
	for _, form := range forms {
		if !slices.Contains(known, form) {
			known = append(known, form)
		}
	}
	return known
}

// mask returns text, or a masked copy. Values may overlap.
func (m *masker) mask(text []byte) []byte {
	m.mu.Lock()
	forms := slices.Concat(m.kept, m.passing)
	m.mu.Unlock()
	out := text
	for _, form := range forms {
		for at, needle := 0, []byte(form); ; at++ {
			next := bytes.Index(text[at:], needle)
			if next < 0 {
				break
			}
			if at += next; &out[0] == &text[0] {
				out = slices.Clone(text)
			}
			for i := range needle {
				out[at+i] = '*'
			}
		}
	}
	return out
}

func (m *masker) maskText(text string) string { return string(m.mask([]byte(text))) }

// capture is a writer that keeps enough for a reply's limit, and drops the rest.
type capture struct {
	limit int
	text  []byte
}

func (c *capture) Write(p []byte) (int, error) {
	c.text = append(c.text, p[:min(len(p), c.limit+maskMargin-len(c.text))]...)
	return len(p), nil
}
