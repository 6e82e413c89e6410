package scenarios

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// stages are the traces that a start leaves in sandboxes/, in order. Waiting for
// each puts a signal at that step however fast the machine is.
var stages = []string{".lock-*", ".new-*/kernel", ".new-*/disk.img", "[^.]*/run.lock", "[^.]*/vm/drive0", "[^.]*/control.sock"}

// reaches spins until the start has come to the given stage, or past it.
func (u user) reaches(stage int) {
	u.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(100 * time.Microsecond) {
		for _, pattern := range stages[stage:] {
			if found, _ := filepath.Glob(filepath.Join(u.dir, "home/sandboxes", pattern)); len(found) > 0 {
				return
			}
		}
	}
	u.Fatal("never saw", stages[stage])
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
		if !eventually(func() bool { return len(processes(u.dir)) == 0 }) {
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
	slow := u.start("exec", "--", "sh", "-c", `trap "" HUP; trap "echo ending" TERM; echo ready; while :; do sleep 0.1; done`)
	slow.sees("ready")
	down := u.start("down")
	slow.sees("ending")
	down.signal(syscall.SIGKILL)
	down.wait()
	if out := u.sandbox("exec", "--", "cat", "file"); out != "unsynced\n" {
		t.Errorf("after a kill during down, the file holds %q", out)
	}
}
