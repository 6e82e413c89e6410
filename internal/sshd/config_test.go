package sshd

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestTheProxyGetsItsWords(t *testing.T) {
	if _, err := exec.LookPath("ssh"); err != nil {
		t.Skip("needs OpenSSH: see .ci/ssh")
	}
	const awkward = `/a b/it's 100%h "$HOME" #\`
	proxy := []string{"sh", "-c", `printf '<%s>' "$@" >&2`, "sh", awkward}
	dir := expect.Files{"config": Config("api", Options("agent", proxy))}.Write(t, t.TempDir())
	out, _ := exec.Command("ssh", "-F", dir+"/config", "Other.sandbox").CombinedOutput()
	if want := "<" + awkward + "><Other.sandbox>"; !strings.HasPrefix(string(out), want) {
		t.Fatalf("got %q, want %q", out, want)
	}
}
