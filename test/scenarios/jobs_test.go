package scenarios

import (
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/sandbox/sandbox/internal/expect"
)

// status runs a command that may fail.
func (u user) status(args ...string) (int, string) {
	cmd := u.command(args...)
	out, _ := cmd.CombinedOutput()
	return cmd.ProcessState.ExitCode(), string(out)
}

func (u user) wants(status int, text string, args ...string) {
	u.Helper()
	if got, out := u.status(args...); got != status || !strings.Contains(out, text) {
		u.Fatalf("sandbox %v: exit status %d, want %d and %q in\n%.2000s", args, got, status, text, out)
	}
}

// startJob returns the ID of a new job, which runs a line of shell.
func (u user) startJob(script string, flags ...string) string {
	u.Helper()
	out, err := u.command(append(append([]string{"exec", "-d"}, flags...), "--", "sh", "-c", script)...).Output()
	u.must(err)
	return strings.TrimSpace(string(out))
}

func TestJobs(t *testing.T) {
	u := newUser(t)
	u.sandbox("up", "--ram", "256M")

	u.step("a job has an ID, a status and its output", func(u user) {
		good, bad, late := u.startJob("echo fine"), u.startJob(`printf 'a\033[1mb'; exit 73`), u.startJob("sleep 900", "--timeout", "10ms")
		u.wants(73, "0\n73\n124\n", "wait", good, bad, late)
		u.wants(73, `"exit_status": 73`, "wait", "--json", bad)
		u.wants(0, "exited  73", "ps")
		u.wants(0, "a\x1b[1mb", "logs", "--job", bad)
		u.wants(73, "a\x1b[1mb", "attach", bad)
		u.wants(125, "no job is running", "attach")
		u.wants(125, "`sandbox ps default` lists them", "wait", "999")
		u.wants(2, "not the number of a job", "kill", "default")
		u.wants(2, "no signal", "kill", "-s", "BOGUS", good)
	})
	u.step("kill ends the whole tree, or sends a signal", func(u user) {
		tree, polite := u.startJob("setsid sleep 900 & echo ready; sleep 901"), u.startJob("trap 'exit 5' TERM; echo ready; sleep 902 & wait")
		logs := u.start("logs", "-f", "--job", tree)
		logs.sees("ready")
		u.wants(125, "2 jobs are running", "attach")
		watcher := u.start("attach", polite)
		watcher.sees("ready")
		watcher.signal(syscall.SIGINT)
		watcher.ends(130)
		u.sandbox("kill", tree)
		logs.ends(0)
		u.sandbox("kill", "-s", "term", tree, polite)
		u.wants(137, "137\n5\n", "wait", tree, polite)
		if n := u.sleeps(); n != "0" {
			u.Errorf("%s sleeps remain", n)
		}
	})
	u.step("a terminal job outlives its terminal, a snapshot and a suspend", func(u user) {
		u.startJob("exec bash", "-t")
		first := u.startOnTerminal("attach")
		first.sees(prompt)
		first.types("n=$((6*7)); stty size\r")
		first.sees("30 100")
		first.types("\x10\x11")
		first.sees("runs on")
		first.ends(0)
		for _, sig := range []syscall.Signal{syscall.SIGHUP, syscall.SIGKILL} {
			next := u.startOnTerminal("attach")
			next.sees("30 100")
			next.signal(sig)
			next.wait()
		}
		u.sandbox("snapshot", "save", "s")
		u.sandbox("snapshot", "restore", "s")
		u.sandbox("suspend")
		last := u.startOnTerminal("attach", "--detach-keys", "ctrl-a,d")
		last.sees("30 100")
		u.must(pty.Setsize(last.master, &pty.Winsize{Rows: 41, Cols: 117}))
		last.types("until stty size | grep 41; do sleep 0.1; done; echo is $n\r")
		last.sees("is 42")
		last.types("\x10") // the shell's own key again: the line before
		last.sees("echo is $n")
		last.types("\x15exit 9\r")
		last.ends(9)
	})
	u.step("a full-screen program is drawn again, and its questions are answered only once", func(u user) {
		job := u.startJob(`stty raw -echo; printf '\033[?1049h\033[6n'; head -c6 | tr -d '\033'; trap 'stty size' WINCH; echo ready; while :; do sleep 0.1; done`, "-t")
		u.start("logs", "-f", "--job", job).sees("[1;1Rready")
		screen := u.startOnTerminal("attach", job)
		if !eventually(func() bool { return strings.Contains(screen.String(), "30 100") }) || strings.Contains(screen.String(), "[6n") {
			u.Fatalf("the screen is %s", screen)
		}
		screen.sees("\x1b[?1049h")
		screen.sees("ready")
		screen.types("\x1b[112;5u\x1b[113;5u")
		screen.sees("\x1b[?1049l")
		screen.ends(0)
		u.sandbox("kill", job)
	})
	u.step("a reader that has stopped does not hold a job up", func(u user) {
		job := u.startJob(`echo ready; read -r _; head -c 8000000 /dev/zero | tr '\0' x; echo; echo end`, "-t")
		stopped := u.startOnTerminal("attach", job)
		stopped.sees("ready")
		stopped.signal(syscall.SIGSTOP)
		typist := u.startOnTerminal("attach", job)
		typist.sees("ready")
		typist.types("\r\x10\x11")
		u.wants(0, "0\n", "wait", job)
		stopped.signal(syscall.SIGCONT)
		stopped.sees("of output is missing here")
		stopped.sees("end")
		stopped.ends(0)
		u.wants(0, "MiB of the job's output is missing", "logs", "--job", job)
	})
	u.step("a dropped picture arrives, unless the guest has chosen it", func(u user) {
		expect.Files{"my shot.png": "\x89PNG\r\n\x1a\nmine", "other.png": "\x89PNG\r\n\x1a\nprivate"}.Write(u, u.dir)
		u.startJob("exec bash", "-t")
		shell := u.startOnTerminal("attach")
		shell.sees(prompt)
		shell.types("tail -n1 \x1b[200~'" + u.dir + "/my shot.png'\x1b[201~ | tr a-z A-Z\r")
		shell.sees("MINE")
		shell.types(`printf '\033]52;c;%s\a' $(printf ` + u.dir + "/other.png | base64 -w0); echo $((6*7))copied\r")
		shell.sees("42copied")
		shell.types("\x1b[200~" + u.dir + "/other.png\x1b[201~")
		shell.sees("the picture was not sent")
		shell.types("\x15exit $(find /tmp/pasted -type f | wc -l)\r")
		shell.ends(1)
	})
	u.step("a stopped sandbox has none, and stays stopped", func(u user) {
		u.sandbox("down")
		u.wants(0, "[]", "ps", "--json")
		u.wants(125, "is stopped", "wait", "1")
		u.wants(0, "stopped", "ls")
	})
}
