package scenarios

import (
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
)

const prompt = "/workspace$ "

func TestTerminalsAndSignals(t *testing.T) {
	u := newUser(t)
	u.sandbox("up")

	u.step("a shell has a size, job control and Ctrl-C", func(u user) {
		shell := u.startOnTerminal("shell")
		shell.sees("agent@default:" + prompt)
		if shell.isRestored() {
			u.Error("the terminal is not raw")
		}
		shell.types("stty size; shopt login_shell\r")
		shell.sees("30 100")
		shell.sees("on\r\n")
		shell.types("sh -c 'trap \"stty size; exit\" WINCH; echo $((6*7)); while sleep 0.1; do :; done'\r")
		shell.sees("42")
		u.must(pty.Setsize(shell.master, &pty.Winsize{Rows: 41, Cols: 117}))
		shell.sees("41 117")
		shell.sees(prompt)

		shell.types("sh -c 'echo $((7*7)); exec tr a-z A-Z'\r")
		shell.sees("49")
		shell.types("\x1a")
		shell.sees("Stopped")
		shell.types("fg\r")
		shell.sees("fg\r\n")
		shell.sees("A-Z'\r\n")
		shell.types("héllo\r")
		shell.sees("HéLLO")
		shell.types("\x03")
		shell.sees(prompt)
		shell.types("exit\r")
		shell.ends(130)
	})
	u.step("a cancelled shell takes its children with it", func(u user) {
		for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP, syscall.SIGKILL} {
			shell := u.startOnTerminal("shell")
			shell.sees(prompt)
			shell.types("setsid nohup sleep 901 & sleep 902\r")
			if !eventually(func() bool { return u.sleeps() == "2" }) {
				u.Fatal("the sleeps never started")
			}
			shell.signal(sig)
			if shell.wait(); sig != syscall.SIGKILL && (!shell.isRestored() || u.sleeps() != "0") {
				u.Errorf("after %v, the terminal is raw or a sleep remains", sig)
			}
			if !eventually(func() bool { return u.sleeps() == "0" }) {
				u.Fatalf("after %v, a sleep remains", sig)
			}
		}
	})
	u.step("a command gets a terminal unless told not to", func(u user) {
		with := u.startOnTerminal("exec", "--", "sh", "-c", "tty; echo $TERM")
		with.sees("/dev/pts/")
		with.sees("xterm\r\n")
		with.ends(0)
		without := u.startOnTerminal("exec", "-T", "--", "tty")
		without.sees("not a tty")
		without.ends(1)
	})
	u.step("signals reach a command that is not reading its input", func(u user) {
		s := u.start("exec", "--", "sh", "-c", `trap "echo usr1" USR1; trap "echo bye; exit 3" TERM; echo ready; while :; do sleep 0.1; done`)
		go func() { _, _ = s.keyboard.Write([]byte(strings.Repeat("x", 16<<20))) }()
		s.sees("ready")
		s.signal(syscall.SIGUSR1)
		s.sees("usr1")
		s.signal(syscall.SIGTERM)
		s.sees("bye")
		s.ends(3)
	})
	u.step("Ctrl-C ends the whole tree", func(u user) {
		s := u.start("exec", "--", "sh", "-c", "setsid sleep 900 & sleep 901 & echo ready; wait")
		s.sees("ready")
		s.signal(syscall.SIGINT)
		s.ends(130)
		if n := u.sleeps(); n != "0" {
			u.Errorf("%s sleeps remain", n)
		}
	})
	u.step("the third Ctrl-C kills", func(u user) {
		s := u.start("exec", "--", "sh", "-c", `trap "echo no" INT; echo no; while :; do sleep 0.1; done`)
		for range 3 {
			s.sees("no")
			s.signal(syscall.SIGINT)
		}
		s.ends(137)
	})
	u.step("the terminal is restored when the VM dies", func(u user) {
		shell := u.startOnTerminal("shell")
		shell.sees(prompt)
		shell.types("echo b | sudo tee /proc/sysrq-trigger\r")
		shell.sees("lost the connection")
		shell.ends(125)
	})
}
