package mcp

import (
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/hint"
)

func TestEditChangesNothingElse(t *testing.T) {
	for name, c := range map[string]struct{ file, from, to, want string }{
		"no final newline":   {"a\nb", "b", "c\nd", "a\nc\nd"},
		"all of it":          {"a\n", "a\n", "", ""},
		"CRLF":               {"a\r\nb\r\n", "a\nb", "a\nx\nb", "a\r\nx\r\nb\r\n"},
		"CRLF, quoted":       {"a\r\nb\r\n", "a\r\nb", "x\r\ny", "x\r\ny\r\n"},
		"CR":                 {"a\rb\r", "a\n", "x\ny\n", "x\ry\rb\r"},
		"mixed":              {"a\nb\r\nc\r\n", "b\nc", "x\ny", "a\nx\r\ny\r\n"},
		"a CR that is meant": {"a\n", "a", "b\r", "b\r\n"},
		"BOM":                {"\xef\xbb\xbfa\n", "a", "é", "\xef\xbb\xbfé\n"},
		"UTF-16":             {"\xff\xfea\x00\r\x00\n\x00", "a", "é\nb", "\xff\xfe\xe9\x00\r\x00\n\x00b\x00\r\x00\n\x00"},
		"Windows-1252":       {"caf\xe9 a\n", "café", "thé", "th\xe9 a\n"},
		"a stray byte":       {"é \xff a", "a", "b", "é \xff b"},
	} {
		got, _, err := editInput{OldText: c.from, NewText: c.to}.apply([]byte(c.file))
		if err != nil || string(got) != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
	got, done, err := editInput{Path: "f", OldText: "x", NewText: "y", ReplaceAll: true}.apply([]byte("1\n2\n3\nx\nx\n6\n7\n"))
	if want := "Replaced 2 occurrences in f.\n     2\t2\n     3\t3\n     4\ty\n     5\ty\n     6\t6\n"; err != nil || done != want || string(got) != "1\n2\n3\ny\ny\n6\n7\n" {
		t.Errorf("got %q, %q, %v", got, done, err)
	}
}

func TestEditRefuses(t *testing.T) {
	for _, c := range []struct {
		file string
		edit editInput
		want string
	}{
		{"a\nb\na\n", editInput{OldText: "a"}, "first on line 1 and last on line 3"},
		{"aaa", editInput{OldText: "aa"}, "more than once"},
		{"\tif a {\n", editInput{OldText: "    if a {"}, "other spaces"},
		{"a\n", editInput{OldText: "     1\ta"}, "without the line numbers"},
		{"a", editInput{NewText: "b"}, "is empty"},
		{"a", editInput{OldText: "a", NewText: "a"}, "the same"},
		{"\x7fELF\x00\x00a", editInput{OldText: "a"}, "not text"},
		{"caf\xe9 x", editInput{OldText: "x", NewText: "語"}, "lacks a character"},
		{strings.Repeat("a", 1<<20), editInput{OldText: "a", NewText: strings.Repeat("b", 1<<20), ReplaceAll: true}, "over the limit"},
	} {
		if _, _, err := c.edit.apply([]byte(c.file)); err == nil || !strings.Contains(err.Error()+hint.Of(err), c.want) {
			t.Errorf("%.20q: got %v, want %q", c.file, err, c.want)
		}
	}
}
