package ui_test

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/sandbox/sandbox/internal/ui"
)

func FuzzClean(f *testing.F) {
	f.Add("\x1b]0;title\a\x1b[31mred\u009b2J\u202e\xff\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		clean := ui.Clean(text)
		if !utf8.ValidString(clean) || strings.ContainsFunc(clean, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) {
			t.Fatalf("got %q", clean)
		}
	})
}
