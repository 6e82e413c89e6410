package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/guest/launch"
	"github.com/sandbox/sandbox/internal/guest/modprobe"
	"github.com/sandbox/sandbox/internal/wire/toolcall"
)

// One more import, even of fmt, would put these roles behind the libraries.
func TestEarlyRolesRunBeforeTheLibrariesAreInitialized(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	for _, c := range []struct {
		args []string
		want string
	}{
		{[]string{launch.Role, "/", "/bin/sh", "sh", "-c", `echo "$PWD [$1] ${#2}"`, "sh", "", long}, "/ [] 100000\n"},
		{[]string{launch.Role, "/", "/missing", "name"}, "sandbox: name: no such file or directory\n"},
		{[]string{toolcall.Role, "tools"}, "error: "},
		{[]string{modprobe.Role, "modprobe", "veth"}, "modprobe: "},
	} {
		cmd := exec.Command(os.Args[0], c.args...)
		cmd.Env = []string{"GODEBUG=inittrace=1"}
		output, _ := cmd.CombinedOutput()
		if text := string(output); !strings.Contains(text, c.want) || strings.Contains(text, "init unicode ") {
			t.Errorf("%s printed:\n%s", c.args[0], text)
		}
	}
}
