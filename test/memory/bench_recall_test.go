package memory_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
)

// BenchmarkRecallBesideGrep gives recall a question and grep one word of it, and
// fails where recall is slower on the generated notes. Run it with -benchtime 1x.
func BenchmarkRecallBesideGrep(b *testing.B) {
	memorytest.Need(b, "grep")
	for _, size := range []int{6500, 65000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			v := generate(b, size, memorytest.Remote{})
			question := fmt.Sprintf("What did %s say about the %s in %s?", word(20), word(300), word(5000))
			ask := func(int) (_, _ *exec.Cmd) { return v.memory("recall", question), v.grep(word(300)) }
			b.Logf("first-call: %v", race(b, 1, ask))
			race(b, 15, ask).report(b, "question", 1)
			race(b, 15, func(i int) (_, _ *exec.Cmd) {
				addLine(b, v, i)
				return v.memory("recall", "Which line was appended?"), v.grep("appended")
			}).report(b, "after-an-edit", 1)

			var cold result
			for side := range cold {
				cold[side] = race(b, 3, func(i int) (_, _ *exec.Cmd) {
					evict(b, v, size)
					ours, theirs := ask(i)
					return []*exec.Cmd{ours, theirs}[side], v.command("true")
				})[0]
			}
			b.Logf("from-the-disk: %v", cold)

			v = generateProse(b, size)
			b.Logf("english: %v", race(b, 15, func(int) (_, _ *exec.Cmd) {
				return v.memory("recall", "How do I restore the snapshot of a sandbox?"), v.grep("snapshot")
			}))
		})
	}
}

func (v vault) grep(word string) *exec.Cmd {
	return v.command("grep", "-ri", "--exclude-dir=.git", word, v.dir)
}

// evict takes the notes out of the page cache.
func evict(b *testing.B, v vault, size int) {
	syscall.Sync()
	for i := range size {
		f := expect.Must(os.Open(filepath.Join(v.dir, notePath(i))))
		expect.OK(b, unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED))
		expect.OK(b, f.Close())
	}
}

// generateProse makes a vault of notes of 2.3 kB from random lines of the manual.
func generateProse(b *testing.B, size int) vault {
	var lines []string
	for _, page := range expect.Must(filepath.Glob("../../docs/*.md")) {
		lines = append(lines, strings.SplitAfter(string(expect.Must(os.ReadFile(page))), "\n")...)
	}
	random, files := rand.New(rand.NewPCG(1, 2)), map[string]string{}
	for i := range size {
		var s strings.Builder
		for s.Len() < 2260 {
			s.WriteString(lines[random.IntN(len(lines))])
		}
		files[notePath(i)] = s.String()
	}
	v := newVault(b, memorytest.Remote{})
	memorytest.Write(b, v.dir, files)
	run(b, v.memory("init"))
	return v
}
