package git

import (
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
)

func TestFiltersAgreeWithGit(t *testing.T) {
	patterns := []string{"*", "*.md", "/a.md", "a.md", "x/*", "x/**", "**/y/*.md", "x/", "x", "y/b.png", "[ab].*", `"my note.md"`, "my[[:space:]]note.md", "#a.md", "?.{md,png}"}
	attributes := []string{"filter=one", "filter=two diff=two", "-filter", "!filter", "text", "secret", "filter=one -filter", "secret filter=two"}
	paths := []string{"a.md", "b.png", "my note.md", "x/a.md", "x/my note.md", "x/y/a.md", "x/y/b.png", "y/b.png"}
	dir, filtered := t.TempDir(), 0
	memorytest.Check(t, Init(dir))
	repo := expect.Must(Open(dir, os.Getenv))
	defer repo.Close()
	for seed := range uint64(150) {
		random, lists := rand.New(rand.NewPCG(seed, 0)), map[string]string{".gitattributes": "[attr]secret filter=crypt\n"}
		for _, list := range []string{".gitattributes", "x/.gitattributes", ".git/info/attributes"} {
			lists[list] += "\n"
			for range random.IntN(4) {
				lists[list] += patterns[random.IntN(len(patterns))] + "\t" + attributes[random.IntN(len(attributes))] + []string{"\n", "\r\n"}[seed%2]
			}
		}
		memorytest.Write(t, dir, lists)
		filters := repo.Filters()
		for line := range strings.Lines(memorytest.Git(t, dir, append([]string{"check-attr", "filter", "--"}, paths...)...)) {
			path, want, _ := strings.Cut(strings.TrimSpace(line), ": filter: ")
			if strings.HasPrefix(want, "un") {
				want = ""
			} else {
				filtered++
			}
			if got := filters.Of(path); got != want {
				t.Fatalf("%s has the filter %q, and for git %q, under %q", path, got, want, lists)
			}
		}
	}
	if filtered < 100 {
		t.Fatalf("only %d files had a filter", filtered)
	}
}
