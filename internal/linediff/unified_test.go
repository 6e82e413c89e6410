package linediff

import (
	"math/rand/v2"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestHunksAreGits(t *testing.T) {
	random, heading := rand.New(rand.NewPCG(1, 2)), regexp.MustCompile(`(?m)^(@@ .* @@).*$`)
	for range 150 {
		var before, after string
		for range random.IntN(60) {
			line := string(rune('a'+random.IntN(12))) + "\n"
			if random.IntN(12) > 0 {
				before += line
			}
			if random.IntN(12) > 0 {
				after += line
			}
		}
		files := expect.Files{"a": before + []string{"", "", "end"}[random.IntN(3)], "b": after + []string{"", "", "end"}[random.IntN(3)]}
		git := exec.Command("git", "diff", "--no-index", "--no-indent-heuristic", "a", "b")
		git.Dir, git.Env = files.Write(t, t.TempDir()), []string{"GIT_CONFIG_NOSYSTEM=1"}
		patch, _ := git.Output() // a difference is status 1
		_, want, _ := strings.Cut(heading.ReplaceAllString(string(patch), "$1"), "+++ b/b\n")

		var got strings.Builder
		insertions, deletions := WriteHunks(&got, files["a"], files["b"])
		expect.Equal(t, got.String(), want)
		expect.Equal(t, []int{insertions, deletions}, []int{strings.Count(want, "\n+"), strings.Count(want, "\n-")})
	}
}

func TestAShortLineTakesLittleMemory(t *testing.T) {
	const lines = 1_000_000
	before, after := strings.Repeat("a\n", lines), strings.Repeat("b\n", lines)
	var out strings.Builder
	out.Grow(7 * lines)
	var start, end runtime.MemStats
	runtime.ReadMemStats(&start)
	insertions, _ := WriteHunks(&out, before, after)
	runtime.ReadMemStats(&end)
	expect.Equal(t, insertions, lines)
	if each := (end.TotalAlloc - start.TotalAlloc) / (2 * lines); each > 20 {
		t.Errorf("a line takes %d bytes", each)
	}
}
