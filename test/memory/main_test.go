// Package memory_test drives the real binary's memory commands, which need no VM.
package memory_test

import (
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/memory/memorytest"
)

func TestMain(m *testing.M) {
	bin, err := os.MkdirTemp("", "sandbox-bin")
	if err != nil {
		log.Fatal(err)
	}
	build := exec.Command("go", "build", "-o", bin, "../../cmd/sandbox")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		log.Fatalf("%v\n%s", err, out)
	}
	if err := os.Setenv("PATH", bin+":"+os.Getenv("PATH")); err != nil {
		log.Fatal(err)
	}
	status := memorytest.Run(m)
	_ = os.RemoveAll(bin)
	os.Exit(status)
}

// vault is a folder for the binary to work in, and the remote that it may reach.
type vault struct {
	dir    string
	remote memorytest.Remote
}

func newVault(t testing.TB, remote memorytest.Remote) vault {
	return vault{filepath.Join(t.TempDir(), "vault"), remote}
}

func (v vault) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = filepath.Dir(v.dir), append(os.Environ(), "AWS_ENDPOINT_URL="+v.remote.Endpoint)
	return cmd
}

func (v vault) memory(args ...string) *exec.Cmd {
	return v.command("sandbox", append([]string{"memory", "--dir", v.dir}, args...)...)
}

func (v vault) git(args ...string) *exec.Cmd {
	return v.command("git", append([]string{"-C", v.dir}, args...)...)
}

func run(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(cmd.Args, " "), err, out)
	}
	return string(out)
}

func clone(t testing.TB, remote memorytest.Remote) vault {
	t.Helper()
	v := newVault(t, remote)
	run(t, v.memory("pull", remote.URL))
	return v
}
