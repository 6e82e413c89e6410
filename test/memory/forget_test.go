package memory_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/creack/pty"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
)

func TestForgetAsksAtATerminal(t *testing.T) {
	t.Parallel()
	for answer, want := range map[string]string{"y": "stays\n", "n": "stays\na gecko\n", "": "stays\na gecko\n"} {
		v := newVault(t, memorytest.Directory(t))
		memorytest.Write(t, v.dir, map[string]string{"a.md": "stays\na gecko\n"})
		run(t, v.memory("init"))
		cmd := v.memory("forget", "--match", "gecko")
		cmd.Env = append(cmd.Env, "TERM=dumb")
		terminal := expect.Must(pty.Start(cmd))
		screen := bufio.NewReader(terminal)
		expect.Contains(t, expect.Must(screen.ReadString(']')), "a.md:2: a gecko")
		expect.Must(terminal.WriteString(answer + "\r"))
		_, _ = io.ReadAll(screen)
		expect.Equal(t, cmd.Wait() == nil, answer == "y")
		expect.OK(t, terminal.Close())
		expect.Equal(t, memorytest.Read(t, v.dir)["a.md"], want)
	}
}

// TestKillWhileForgetting is TestKillAtEveryStep for a vault that forgets, and for one that hears of it.
func TestKillWhileForgetting(t *testing.T) {
	t.Parallel()
	forget := []string{"forget", "--match", "gecko", "--yes"}
	for name, args := range map[string][]string{"forget": forget, "hear": {"push"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			remote := memorytest.Directory(t)
			origin := newVault(t, remote)
			memorytest.Write(t, origin.dir, map[string]string{"a.md": "stays\na gecko\n", "gecko.md": "whole\n"})
			run(t, origin.memory("init", "--remote", remote.URL))
			run(t, origin.memory("push"))
			ours := clone(t, remote)
			memorytest.Write(t, ours.dir, map[string]string{"a.md": "stays\na gecko\nour line\n"})
			if name == "hear" {
				run(t, origin.memory(forget...))
			}
			before := t.TempDir()
			expect.OK(t, os.CopyFS(before, os.DirFS(remote.URL)))
			step := 1
			for killed := true; killed && !t.Failed(); step++ {
				v := newVault(t, remote)
				expect.OK(t, os.RemoveAll(remote.URL))
				expect.OK(t, os.CopyFS(remote.URL, os.DirFS(before)))
				expect.OK(t, os.CopyFS(v.dir, os.DirFS(ours.dir)))
				killed = killAt(t, v.memory(args...), step)
				run(t, v.memory(args...))
				for _, v := range []vault{v, clone(t, remote)} {
					memorytest.NoTrace(t, v.dir, "gecko")
					expect.Equal(t, fmt.Sprint(step, memorytest.Read(t, v.dir)["a.md"]), fmt.Sprint(step, "stays\nour line\n"))
				}
				for name := range memorytest.Read(t, remote.URL+"/bundles") {
					expect.Contains(t, memorytest.Read(t, remote.URL)["manifest.json"], name+`"`)
				}
			}
			if t.Logf("%d steps", step); step < 20 {
				t.Fatal("too few steps were seen")
			}
		})
	}
}
