package scenarios

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

func TestAnInterruptedRunApplyKeepsItsWork(t *testing.T) {
	u := newUser(t)
	project := filepath.Join(u.dir, "project")
	u.must(os.Mkdir(project, 0o700))
	u.must(os.WriteFile(filepath.Join(project, "sandbox.toml"), []byte(`ram = "512M"`), 0o600))
	run := func(script string, flags ...string) *session {
		// Without exec, dash holds back a SIGINT that comes while it forks, until sleep has ended.
		s := u.start(append(append([]string{"run"}, flags...), "--", "sh", "-c", script+"; echo ready; exec sleep 900")...)
		s.sees("ready")
		return s
	}
	u.cwd = project
	// takeKept applies and removes the one sandbox that there must be.
	takeKept := func(file string) {
		t.Helper()
		name := regexp.MustCompile(`(?m)^kept-run-\w+`).FindString(u.sandbox("ls"))
		u.sandbox("apply", "-n", name)
		if text, err := os.ReadFile(filepath.Join(project, file)); err != nil || string(text) != "work\n" {
			t.Fatalf("%s holds %q: %v", file, text, err)
		}
		u.sandbox("rm", "-f", name)
	}

	s := run("echo work >interrupted", "--apply")
	s.signal(syscall.SIGINT)
	s.ends(130)
	s.sees("the work is kept in the sandbox kept-run-")
	takeKept("interrupted")

	// A command that ends well on the signal must not pass for a run that has applied its work.
	s = u.start("run", "--apply", "--", "sh", "-c", `trap "exit 0" TERM; echo work >trapped; echo ready; while :; do sleep 0.1; done`)
	s.sees("ready")
	s.signal(syscall.SIGTERM)
	s.ends(143)
	takeKept("trapped")

	s = run("echo work >killed", "--apply")
	s.signal(syscall.SIGKILL)
	s.wait()
	if !eventually(u.isQuiet) {
		t.Fatalf("a kill left %v", processes(u.dir))
	}
	takeKept("killed")

	// Nothing is kept if there is no work, or without --apply.
	for script, flags := range map[string][]string{"true": {"--apply"}, "echo work >plain": nil} {
		s = run(script, flags...)
		s.signal(syscall.SIGTERM)
		s.ends(143)
		if left := u.leftovers(); len(left) > 0 || strings.Contains(s.String(), "kept") {
			t.Fatalf("%q left %v, and said %s", script, left, s)
		}
	}
}
