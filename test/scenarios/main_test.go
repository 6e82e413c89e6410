// Package scenarios drives the real binary against real VMs, as a user would.
// Most are transcripts in testdata; those about terminals and signals are in Go.
package scenarios

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandbox/sandbox/test/rig"
)

var (
	bench *rig.Rig
	// emptyMirror has nothing, so every scenario also shows that sandbox works offline.
	emptyMirror *httptest.Server
)

func TestMain(m *testing.M) {
	// Under nohup or `&`, commands would inherit a deafness to what the tests send them.
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	var err error
	if bench, err = rig.New(context.Background()); err != nil {
		log.Fatal(err)
	}
	defer bench.Close()
	emptyMirror = httptest.NewServer(http.NotFoundHandler())
	defer emptyMirror.Close()
	m.Run()
}

// environment is all that a scenario in dir gets.
func environment(dir string) []string {
	return append(bench.Environment(dir), "TERM=xterm", "SANDBOX_DEBIAN_MIRROR="+emptyMirror.URL)
}

// fitHost makes SANDBOX_TEST_CPUS the default in dir, unless the scenario brings
// settings of its own. Two vCPUs on the one CPU of a nested host spend most of
// their time waiting for each other.
func fitHost(dir string) error {
	cpus, settings := os.Getenv("SANDBOX_TEST_CPUS"), filepath.Join(dir, ".config/sandbox/config.toml")
	if _, err := os.Stat(settings); err == nil || cpus == "" {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(settings), 0o700); err != nil {
		return err
	}
	return os.WriteFile(settings, []byte("cpus = "+cpus), 0o600)
}

func command(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command(bench.Binary, args...)
	cmd.Dir, cmd.Env = dir, environment(dir)
	return cmd
}

// processes lists the supervisors and VMMs of the sandboxes below dir.
func processes(dir string) (found []string) {
	procs, _ := filepath.Glob("/proc/[0-9]*")
	for _, proc := range procs {
		args, _ := os.ReadFile(proc + "/cmdline")
		cwd, _ := os.Readlink(proc + "/cwd")
		isSupervisor := strings.HasPrefix(string(args), "sandbox-supervisor\x00"+dir+"/")
		isVMM := strings.HasPrefix(cwd, dir+"/") && strings.HasSuffix(strings.TrimSuffix(cwd, " (deleted)"), "/vm")
		if isSupervisor || isVMM {
			found = append(found, fmt.Sprintf("%s %.60q", proc, args))
		}
	}
	return found
}

// tidy stops the sandboxes of a scenario, and says what is left all the same.
func tidy(dir string) error {
	out, err := command(dir, "down", "--all").CombinedOutput()
	if err != nil {
		return fmt.Errorf("down --all: %w\n%s", err, out)
	}
	if left := processes(dir); len(left) > 0 {
		return fmt.Errorf("down --all left %v", left)
	}
	return nil
}

// patience bounds every wait. It is no measure of speed.
const patience = 15 * time.Minute

func eventually(ok func() bool) bool {
	for deadline := time.Now().Add(patience); !ok(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}
