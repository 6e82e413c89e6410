package ui

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/charmbracelet/lipgloss"
)

// Patch colours an untrusted patch for a terminal. It spells out the characters
// that Clean would drop, since whoever reviews a change must see all of it.
func (u *UI) Patch(patch string) string {
	var out strings.Builder
	inHunk := false
	for line := range strings.Lines(patch) {
		style := u.out.NewStyle().TabWidth(lipgloss.NoTabConversion)
		inHunk = line[0] == '@' || inHunk && line[0] != 'd'
		switch {
		case !inHunk:
			style = style.Bold(true)
		case line[0] == '@':
			style = style.Foreground(magenta)
		case line[0] == '+':
			style = style.Foreground(green)
		case line[0] == '-':
			style = style.Foreground(red)
		}
		var visible strings.Builder
		for _, r := range strings.TrimSuffix(line, "\n") {
			if r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
				visible.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
			} else {
				visible.WriteRune(r)
			}
		}
		out.WriteString(style.Render(visible.String()) + "\n")
	}
	return out.String()
}
