package tools

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// String returns a call in one line. Like Exact, it escapes what a terminal would not show.
func (s Summary) String() string {
	var words []string
	args := visible(s.Args)
	if json.Unmarshal(s.Args, &words) == nil || args == "{}" {
		args = Words(words)
	}
	return strings.TrimSpace(Words(strings.Fields(s.Tool+" "+s.Action)) + " " + args)
}

// String returns a question in one line.
func (q Question) String() string {
	if q.Host != "" {
		return "a connection to " + Words([]string{q.Host})
	}
	return q.Summary.String()
}

// maxIndented is the size of the largest arguments that are indented, since indenting can multiply
// a size by 64.
const maxIndented = 64 << 10

// Exact returns everything that the user would approve. It drops and hides nothing, so that two
// different calls never look the same.
func (q Question) Exact() string {
	if q.Host != "" {
		return q.String() + "\n"
	}
	var out strings.Builder
	if indented := new(bytes.Buffer); len(q.Args) <= maxIndented && bytes.HasPrefix(q.Args, []byte(`{"`)) && json.Indent(indented, q.Args, "", "  ") == nil {
		fmt.Fprintln(&out, "tools", Summary{Tool: q.Tool, Action: q.Action}, visible(indented.Bytes()))
	} else {
		fmt.Fprintln(&out, "tools", q.Summary)
	}
	if len(q.Input) > 0 {
		fmt.Fprintln(&out, "with this input:")
	}
	for line := range bytes.Lines(q.Input) {
		fmt.Fprintf(&out, "  %s\n", quote(string(line)))
	}
	return out.String()
}

// Words joins words, and quotes those that are not plain.
func Words(words []string) string {
	isOdd := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"'\`, r) }
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; word == "" || strings.ContainsFunc(word, isOdd) {
			quoted[i] = quote(word)
		}
	}
	return strings.Join(quoted, " ")
}

func quote(text string) string { return visible([]byte(strconv.Quote(text))) }

// isVisible is unicode.IsPrint without the characters that are drawn as nothing, or as a blank.
func isVisible(r rune) bool {
	const brailleBlank = '\u2800'
	return unicode.IsPrint(r) && r != brailleBlank && !unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// visible returns the same JSON with its invisible characters escaped. A newline cannot be in a string.
func visible(text []byte) string {
	var out strings.Builder
	for _, r := range string(text) {
		if isVisible(r) || r == '\n' {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
