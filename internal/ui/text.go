package ui

import (
	"strings"
	"time"
	"unicode"

	"github.com/charmbracelet/x/ansi"
	"github.com/dustin/go-humanize"
)

// Clean makes one line of untrusted text safe to print: it drops escape
// sequences, control characters and the marks that reorder text.
func Clean(s string) string {
	return strings.Map(func(r rune) rune {
		if r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return -1
		}
		return r
	}, ansi.Strip(strings.ToValidUTF8(s, "\uFFFD")))
}

// Bytes returns n rounded for people, as in "1.5 GiB".
func Bytes(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

// Ago returns how long ago t was, as in "3 minutes ago".
func Ago(t time.Time) string { return humanize.Time(t) }
