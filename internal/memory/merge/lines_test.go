package merge_test

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/memory/memorytest"
	"github.com/sandbox/sandbox/internal/memory/merge"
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
		got, clean := merge.Text([]byte(base), []byte(ours), []byte(theirs), false)
		if clean != (conflict == nil) || clean && string(got) != string(want) {
			t.Fatalf("seed %d: got %q (clean: %v), git has %q", seed, got, clean, want)
		}
		if !clean {
			conflicts++
		}
	}
	if conflicts < seeds/10 || conflicts > seeds*9/10 {
		t.Fatalf("%d of %d merges conflict, which tests only one outcome", conflicts, seeds)
	}
}

func TestUnitingKeepsEveryNewLine(t *testing.T) {
	for seed := range uint64(2000) {
		base, ours, theirs := versions(seed)
		got, clean := merge.Text([]byte(base), []byte(ours), []byte(theirs), true)
		for line := range strings.Lines(ours + "\n" + theirs) {
			if !clean || strings.HasPrefix(line, "new") && !strings.Contains(string(got), strings.TrimSpace(line)+"\n") {
				t.Fatalf("seed %d: %q lacks %q (clean: %v)", seed, got, line, clean)
			}
		}
	}
}

func TestText(t *testing.T) {
	wide := func(s string) string { return "\xff\xfe" + strings.Join(strings.Split(s, ""), "\x00") + "\x00" }
	const head = "---\nid: x\n---\n"
	for name, c := range map[string]struct {
		base, ours, theirs, want string
		unite, clean             bool
	}{
		"saved with CRLF":     {"a\nb\nc\n", "A\r\nb\r\nc\r\n", "a\nb\nC\n", "A\r\nb\r\nC\r\n", false, true},
		"UTF-16":              {wide("a\nb\nc\n"), wide("A\nb\nc\n"), wide("a\nb\nC\n"), wide("A\nb\nC\n"), false, true},
		"the rest of a clash": {"a\nb\nc\n", "A\nb\nours\n", "a\nb\ntheirs\n", "A\nb\ntheirs\n", false, false},
		"both start a log":    {"", head + "ours\nok\n", head + "theirs\nok\n", head + "theirs\nok\nours\nok\n", true, true},
		"no last newline":     {"a", "a\nours", "a\ntheirs", "a\ntheirs\nours\n", true, true},
		"lines that repeat":   {"ok\n", "ok\nours\nok\n", "ok\ntheirs\nok\n", "ok\ntheirs\nok\nours\nok\n", true, true},
		"two frontmatters":    {"", "---\nid: y\n---\n", head, head, true, false},
	} {
		if got, clean := merge.Text([]byte(c.base), []byte(c.ours), []byte(c.theirs), c.unite); string(got) != c.want || clean != c.clean {
			t.Errorf("%s: got %q (clean: %v), want %q", name, got, clean, c.want)
		}
	}
}
