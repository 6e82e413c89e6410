package tools

import (
	"slices"
	"sync"

	"github.com/sandbox/sandbox/internal/redact"
	"github.com/sandbox/sandbox/internal/secrets"
)

// maskMargin is how far past its limit an output must be read to hold all of
// a secret that begins within the limit, however the secret is escaped.
const maskMargin = 6 * secrets.MaxValue

// masker overwrites values in tools' output with asterisks. It is safe for concurrent use.
type masker struct {
	mu sync.RWMutex
	// secrets is never shortened: a secret that was taken away may still be valid.
	secrets []string
	set     redact.Set
}

func (m *masker) addSecret(value string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if slices.Contains(m.secrets, value) {
		return
	}
	m.secrets = append(m.secrets, value)
	m.set.PINs = true
	m.set.Add("", value)
}

func (m *masker) mask(text []byte) []byte {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.set.Stars(text)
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
