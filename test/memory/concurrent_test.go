package memory_test

import (
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/sandbox/sandbox/internal/memory/memorytest"
)

// attempt is run for other goroutines than the test's.
func attempt(commands ...*exec.Cmd) error {
	for _, cmd := range commands {
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args, " "), err, out)
		}
	}
	return nil
}

// holdsOnce checks that v is sound, has no conflict, and has each text exactly once.
func holdsOnce(t *testing.T, v vault, texts ...string) {
	t.Helper()
	memorytest.Sound(t, v.dir)
	files := memorytest.Read(t, v.dir)
	all := strings.Join(slices.Collect(maps.Values(files)), "\n")
	for _, text := range texts {
		if n := strings.Count(all, text); n != 1 {
			t.Fatalf("%q is there %d times", text, n)
		}
	}
	for path := range files {
		if strings.Contains(path, ".conflict-") {
			t.Fatalf("there is a conflict: %s", path)
		}
	}
}

func TestEightProcessesLoseNothing(t *testing.T) {
	memorytest.EachRemote(t, func(t *testing.T, remote memorytest.Remote) {
		var group errgroup.Group
		var events []string
		for writer := range 8 {
			v := newVault(t, remote)
			commands := []*exec.Cmd{v.memory("init", "--remote", remote.URL)}
			for push := range 25 {
				events = append(events, fmt.Sprintf("writer %d, push %d.", writer, push))
				commands = append(commands, v.memory("note", events[len(events)-1]), v.memory("push"))
			}
			group.Go(func() error { return attempt(commands...) })
		}
		memorytest.Check(t, group.Wait())
		holdsOnce(t, clone(t, remote), events...)
	})
}

func TestGitAndOthersWorkInTheSameVault(t *testing.T) {
	t.Parallel()
	memorytest.Need(t, "git")
	remote := memorytest.Directory(t)
	v := newVault(t, remote)
	run(t, v.memory("init", "--remote", remote.URL))
	var group errgroup.Group
	var texts []string
	for writer := range 2 {
		var commands []*exec.Cmd
		for i := range 20 {
			texts = append(texts, fmt.Sprintf("writer %d, event %d.", writer, i))
			commands = append(commands, v.memory("note", texts[len(texts)-1]), v.memory("push"))
		}
		group.Go(func() error { return attempt(commands...) })
	}
	var messages []string
	for i := 0; len(messages) < 15 && i < 2000; i++ {
		message := fmt.Sprintf("by git %d.", i)
		texts = append(texts, message)
		memorytest.Write(t, v.dir, map[string]string{fmt.Sprintf("git-%d.md", i): message})
		// git gives up at once when it meets a lock.
		if attempt(v.git("add", fmt.Sprintf("git-%d.md", i)), v.git("commit", "--allow-empty", "-m", message)) == nil {
			messages = append(messages, message)
			_ = attempt(v.git("gc"))
		}
	}
	memorytest.Check(t, group.Wait())
	run(t, v.memory("push"))
	memorytest.Sound(t, v.dir)
	all := clone(t, remote)
	holdsOnce(t, all, texts...)
	log := memorytest.Git(t, all.dir, "log", "--format=%s")
	if len(messages) == 0 || slices.ContainsFunc(messages, func(m string) bool { return !strings.Contains(log, m) }) {
		t.Fatalf("of git's commits %q, the history has:\n%s", messages, log)
	}
}
