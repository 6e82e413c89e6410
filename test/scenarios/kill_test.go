package scenarios

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/sandbox"
)

// stages are the traces that a start leaves in sandboxes/, in order. Waiting for
// each puts a signal at that step however fast the machine is.
var stages = []string{".lock-*", ".new-*/kernel", ".new-*/live", "[^.]*/run.lock", "[^.]*/vm/drive0", "[^.]*/control.sock"}

// reaches waits until the start has come to the given stage, or past it.
func (u user) reaches(stage int) {
	u.Helper()
	u.spinUntil(func() bool { return slices.ContainsFunc(stages[stage:], u.has) })
}

func (u user) has(pattern string) bool {
	found, _ := filepath.Glob(filepath.Join(u.dir, "home/sandboxes", pattern))
	return len(found) > 0
}

// isQuiet reports whether no supervisor or VMM is left. One that is between its
// fork and its exec, or is exiting, has no name yet or any more, but has its locks.
func (u user) isQuiet() bool {
	names, _ := filepath.Glob(filepath.Join(u.dir, "home/sandboxes/.lock-*"))
	runs, _ := filepath.Glob(filepath.Join(u.dir, "home/sandboxes/*/run.lock"))
	return len(processes(u.dir)) == 0 && !slices.ContainsFunc(append(names, runs...), func(path string) bool {
		lock, err := os.Open(path)
		if err != nil {
			return false
		}
		defer lock.Close()
		return unix.Flock(int(lock.Fd()), unix.LOCK_SH|unix.LOCK_NB) != nil
	})
}

func (u user) spinUntil(ok func() bool) {
	u.Helper()
	for deadline := time.Now().Add(patience); !ok(); time.Sleep(100 * time.Microsecond) {
		if time.Now().After(deadline) {
			u.Fatal("the step was never reached")
		}
	}
}

func TestInterruptedRunLeavesNothing(t *testing.T) {
	u := newUser(t)
	for stage := range stages {
		s := u.start("run", "--", "sleep", "900")
		u.reaches(stage)
		s.signal(syscall.SIGINT)
		s.ends(130)
		if left := u.leftovers(); len(left) > 0 {
			t.Fatalf("Ctrl-C at %s left %v", stages[stage], left)
		}
	}
}

func TestKilledRunLeavesNothing(t *testing.T) {
	u := newUser(t)
	for stage := range stages {
		s := u.start("run", "--", "sleep", "900")
		u.reaches(stage)
		s.signal(syscall.SIGKILL)
		s.wait()
		if !eventually(u.isQuiet) {
			t.Fatalf("a kill at %s left %v", stages[stage], processes(u.dir))
		}
		u.sandbox("ls")
		if left := u.leftovers(); len(left) > 0 {
			t.Fatalf("a kill at %s left %v even after the next command", stages[stage], left)
		}
	}
}

func TestKilledUpAndDownAreRepaired(t *testing.T) {
	u := newUser(t)
	for stage := range stages {
		s := u.start("up")
		u.reaches(stage)
		s.signal(syscall.SIGKILL)
		s.wait()
		if out := u.sandbox("exec", "--", "echo", "alive"); !strings.HasSuffix(out, "alive\n") || len(processes(u.dir)) != 2 {
			t.Fatalf("after a kill at %s: %q, %v", stages[stage], out, processes(u.dir))
		}
		u.sandbox("rm", "default")
		if left := u.leftovers(); len(left) > 0 {
			t.Fatalf("a kill at %s left %v", stages[stage], left)
		}
	}

	// A process that is slow to end holds the shutdown open.
	u.sandbox("exec", "--", "sh", "-c", "echo unsynced >file")
	slow := u.start("exec", "--", "sh", "-c", `trap "echo ending" TERM; echo ready; while :; do sleep 0.1; done`)
	slow.sees("ready")
	down := u.start("down")
	slow.sees("ending")
	down.signal(syscall.SIGKILL)
	down.wait()
	if out := u.sandbox("exec", "--", "cat", "file"); out != "unsynced\n" {
		t.Errorf("after a kill during down, the file holds %q", out)
	}
}

// Each of these is killed, with its supervisor, as soon as it leaves the given
// trace. The sandbox must then be as it was before or after, never between,
// and a restore that has happened must have kept what it replaced.
func TestKilledSavesLoseNothing(t *testing.T) {
	u := newUser(t)
	u.sandbox("up", "--ram", "256M")
	u.sandbox("exec", "--", "sh", "-c", "echo old | tee a b; sync")
	u.sandbox("snapshot", "save", "old")
	for _, tt := range []struct{ command, trace string }{
		{"suspend", "default/live/ram.part"},
		{"suspend", "default/live/ram.part/state"},
		{"suspend", "default/live/ram"},
		{"snapshot save cut", "default/draft/disk.img"},
		{"snapshot save cut", "default/draft/ram"},
		{"fork default cut", ".new-cut/live"},
		{"snapshot restore old", "default/draft/disk.img"},
		{"snapshot restore old", "default/next"},
		{"snapshot restore old", "default/live/ram"},
	} {
		u.sandbox("exec", "--", "sh", "-c", "echo new | tee a b; sync")
		var status sandbox.Status
		u.must(json.Unmarshal([]byte(u.sandbox("status", "--json")), &status))
		supervisor, err := unix.PidfdOpen(status.SupervisorPID, 0)
		u.must(err)

		s := u.start(strings.Fields(tt.command)...)
		ended := make(chan int, 1)
		go func() { ended <- s.wait() }()
		u.spinUntil(func() bool { return len(ended) > 0 || u.has(tt.trace) })
		_, _ = s.cmd.Process.Kill(), unix.PidfdSendSignal(supervisor, unix.SIGKILL, nil, 0)
		<-ended
		u.spinUntil(func() bool {
			gone, _ := unix.Poll([]unix.PollFd{{Fd: int32(supervisor), Events: unix.POLLIN}}, 0)
			return gone == 1
		})
		u.must(unix.Close(supervisor))

		u.sandbox("exec", "--", "true") // which may say that there was a crash
		got := u.sandbox("exec", "--", "cat", "a", "b")
		if strings.Contains(tt.command, "restore") && got == "old\nold\n" {
			u.sandbox("undo")
			got = u.sandbox("exec", "--", "cat", "a", "b")
		}
		if got != "new\nnew\n" {
			t.Fatalf("%s, killed at %s: got %q", tt.command, tt.trace, got)
		}
		u.sandbox("rm", "-f", "cut")
		_ = command(u.dir, "snapshot", "rm", "cut").Run() // it is there if the kill came late
		for _, leftover := range []string{".*", "default/draft", "default/next", "default/live/ram*"} {
			if u.has(leftover) {
				t.Fatalf("%s, killed at %s: left %s", tt.command, tt.trace, leftover)
			}
		}
	}
}
