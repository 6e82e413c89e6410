package merge_test

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/memory/memorytest"
	"github.com/sandbox/sandbox/internal/merge"
)

// versions returns a base and two edits of it. Each line differs from the others
// in its version, so there is one right diff; the sides often make the same edit.
func versions(seed uint64) (base, ours, theirs string) {
	random := rand.New(rand.NewPCG(seed, 0))
	for i := range random.IntN(25) + 1 {
		line := fmt.Sprintf("line %d\n", i)
		edit := func() string {
			fresh := fmt.Sprintf("new %d.%d\n", i, random.IntN(2))
			return []string{"", fresh, fresh + line, line + fresh, line}[min(random.IntN(30), 4)]
		}
		base, ours, theirs = base+line, ours+edit(), theirs+edit()
	}
	if seed%5 == 0 {
		base, ours = strings.TrimSuffix(base, "\n"), strings.TrimSuffix(ours, "\n")
	}
	return base, ours, theirs
}

func TestAgreesWithGitMergeFile(t *testing.T) {
	memorytest.Need(t, "git")
	dir, conflicts := t.TempDir(), 0
	const seeds = 500
	for seed := range uint64(seeds) {
		base, ours, theirs := versions(seed)
		memorytest.Write(t, dir, map[string]string{"base": base, "ours": ours, "theirs": theirs})
		want, conflict := exec.Command("git", "-C", dir, "merge-file", "-p", "ours", "base", "theirs").Output()
		got, clean := merge.Text([]byte(base), []byte(ours), []byte(theirs), merge.Other)
		note, noteIsClean := merge.Text([]byte(base), []byte(ours), []byte(theirs), merge.Note)
		// Unlike git, Text takes a line for the same with and without its newline.
		if conflict == nil && (!clean || !noteIsClean || string(got) != string(want) || string(note) != string(want)) ||
			conflict != nil && clean && strings.HasSuffix(base, "\n") {
			t.Fatalf("seed %d: got %q (clean: %v) and for a note %q, git has %q", seed, got, clean, note, want)
		}
		if !clean {
			conflicts++
		}
	}
	if conflicts < seeds/10 || conflicts > seeds*9/10 {
		t.Fatalf("%d of %d merges conflict, which tests only one outcome", conflicts, seeds)
	}
}

func TestACleanMergeKeepsEachNewLineAndNoDeletedOne(t *testing.T) {
	for seed := range uint64(4000) {
		base, ours, theirs := versions(seed)
		kind := []merge.Kind{merge.Note, merge.Log}[seed%2]
		if seed%3 == 0 {
			theirs = strings.Replace(theirs, "\n", "\r\n", int(seed%20))
		}
		got, clean := merge.Text([]byte(base), []byte(ours), []byte(theirs), kind)
		if !clean && kind == merge.Note {
			continue
		}
		count := func(text, line string) int {
			return strings.Count(strings.ReplaceAll(text, "\r", "")+"\n", strings.TrimSpace(line)+"\n")
		}
		for line := range strings.Lines(base + "\n" + ours + "\n" + theirs) {
			least, most := 1, count(ours, line)+count(theirs, line)
			if strings.HasPrefix(line, "line") {
				least = min(count(ours, line), count(theirs, line))
				most = least
			}
			if n := count(string(got), line); !clean || strings.TrimSpace(line) != "" && (n < least || n > most) {
				t.Fatalf("seed %d: %q has %q %d times (clean: %v)", seed, got, line, n, clean)
			}
		}
	}
}

func TestText(t *testing.T) {
	wide := func(s string) string { return "\xff\xfe" + strings.Join(strings.Split(s, ""), "\x00") + "\x00" }
	const head, none, note, log = "---\nid: x\n---\n", "no file", merge.Note, merge.Log
	const one, two, three = "- 2026-03-04T05:00:01Z one\n", "- 2026-03-04T05:00:02Z two\n  more\n", "- 2026-03-04T05:00:03Z three\n"
	for name, c := range map[string]struct {
		base, ours, theirs, want string
		kind                     merge.Kind
		clean                    bool
	}{
		"saved with CRLF":          {"a\nb\nc\n", "A\r\nb\r\nc\r\n", "a\nb\nC\n", "A\r\nb\r\nC\r\n", note, true},
		"an LF among CRLF":         {"a\r\nb\r\n", "a\r\nb\r\nours\n", "a\r\nb\r\ntheirs\r\n", "a\r\nb\r\ntheirs\r\nours\n", log, true},
		"mixed, then made even":    {"a\r\nb\nc\n", "a\nb\nc\n", "a\r\nb\nc\nd\n", "a\nb\nc\nd\n", note, true},
		"UTF-16":                   {wide("a\nb\nc\n"), wide("A\nb\nc\n"), wide("a\nb\nC\n"), wide("A\nb\nC\n"), note, true},
		"a mark on one side":       {"- a\n", "\xef\xbb\xbf- a\n- b\n", "- a\n- c\n", "\xef\xbb\xbf- a\n- c\n- b\n", note, true},
		"other character sets":     {"\xcf\xf0\n", "\xcf\xf0\n\x81\n", "\xcf\xf0\n\xe8\n", "\xcf\xf0\n\xe8\n\x81\n", note, true},
		"saved again as UTF-8":     {"caf\xe9\n", "café\n", "caf\xe9\nmore\n", "café\nmore\n", log, true},
		"the rest of a clash":      {"a\nb\nc\n", "A\nb\nours\n", "a\nb\ntheirs\n", "A\nb\ntheirs\n", note, false},
		"adjacent rewrites":        {"a\nb\n", "A\nb\n", "a\nB\n", "a\nB\n", note, false},
		"two appends":              {"- a\n", "- a\n- ours\n", "- a\n- theirs\n", "- a\n- theirs\n- ours\n", note, true},
		"two appends to JSON":      {"[\n]\n", "[\n1\n]\n", "[\n2\n]\n", "[\n2\n]\n", merge.Other, false},
		"an edit and an append":    {"- a\n", "- A\n", "- a\n- b\n", "- A\n- b\n", note, true},
		"a deletion and an append": {"- a\n- b\n", "- a\n- b\n- c\n", "- a\n", "- a\n- c\n", note, true},
		"under a deleted heading":  {"# Do\n# Never\n- a\n", "# Do\n# Never\n- a\n- b\n", "# Do\n", "# Do\n", note, false},
		"an item and a section":    {"- a\n", "- a\n- b\n", "- a\n\n# Never\n- c\n", "- a\n- b\n\n# Never\n- c\n", note, true},
		"an item and more of one":  {"- a\n", "- a\n  - deeper\n", "- a\n- b\n", "- a\n  - deeper\n- b\n", note, true},
		"two paragraphs":           {"a\n", "a\n\nours\n", "a\n\ntheirs\n", "a\n\ntheirs\n\nours\n", note, true},
		"two blocks of code":       {"a\n", "a\n```\nx\n```\n", "a\n```\ny\n```\n", "a\n```\ny\n```\n```\nx\n```\n", note, true},
		"two keys":                 {head, "---\nid: x\na: 1\n---\n", "---\nid: x\na: 2\n---\n", "---\nid: x\na: 2\n---\n", log, false},
		"both start a list":        {none, head + "- ours\n", head + "- theirs\n", head + "- theirs\n- ours\n", note, true},
		"both state a fact":        {none, head + "It is 1.\n", head + "It is 2.\n", head + "It is 2.\n", note, false},
		"both start a log":         {none, head + "ours\nok\n", head + "theirs\nok\n", head + "theirs\nok\nours\nok\n", log, true},
		"two frontmatters":         {none, "---\nid: y\n---\n", head, head, log, false},
		"no last newline":          {"a", "a\nours", "a\ntheirs", "a\ntheirs\nours", log, true},
		"lines that repeat":        {"ok\n", "ok\nours\nok\n", "ok\ntheirs\nok\n", "ok\ntheirs\nok\nours\nok\n", log, true},
		"a deleted event":          {one + two, one + two + three, one, one + three, log, true},
		"an event on both sides":   {"", one + two, three + two, three + two + one, log, true},
	} {
		base := append([]byte{}, c.base...)
		if c.base == none {
			base = nil
		}
		if got, clean := merge.Text(base, []byte(c.ours), []byte(c.theirs), c.kind); string(got) != c.want || clean != c.clean {
			t.Errorf("%s: got %q (clean: %v), want %q", name, got, clean, c.want)
		}
	}
}
