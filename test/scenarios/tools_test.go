package scenarios

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestApprovingOnATerminal(t *testing.T) {
	u := newUser(t)
	settings := filepath.Join(u.dir, ".config/sandbox")
	u.must(os.MkdirAll(settings, 0o700))
	u.must(os.WriteFile(settings+"/config.toml", []byte("[tools.say]\ncommand = ['echo']\nask = true\n"), 0o600))
	u.sandbox("up", "--ram", "512M")
	for i, words := range []string{"say one", "say two\x1b[2K", "say three", "secret request TOKEN --host api.test"} {
		u.sandbox(append([]string{"exec", "--", "tools", "--async"}, strings.Fields(words)...)...)
		if !eventually(func() bool { return strings.Count(u.sandbox("tools", "ls"), "from now") == i+1 }) {
			u.Fatalf("%q never asked", words)
		}
	}

	approve := u.startOnTerminal("tools", "approve")
	for _, turn := range [][2]string{{"tools say one", "y"}, {`tools say "two\x1b[2K"`, "n"}, {"tools say three", ""}, {"reach api.test, and use a new TOKEN", "y"}} {
		approve.sees(turn[0])
		approve.sees("Approve?")
		approve.types(turn[1] + "\r")
	}
	approve.sees("Value of TOKEN (hidden)")
	approve.types("made-up-value\r")
	approve.ends(0)
	if strings.Contains(approve.String(), "made-up-value") {
		u.Error("the value was shown")
	}
	list := func() string { return u.sandbox("exec", "--", "tools", "async", "list") }
	if !eventually(func() bool { return strings.Count(list(), "exit") == 3 }) {
		u.Fatal(list())
	}
	for i, want := range []string{"exit 0", "exit 126", "waiting", "exit 0"} {
		if line := strings.Split(list(), "\n")[i]; !strings.Contains(line, want) {
			u.Errorf("got %q, want %q", line, want)
		}
	}
}
