package scenarios

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
)

const prompt, hostPrompt = "/workspace$ ", "host> "

// hostShell returns an interactive shell of the host's, which has job control.
func (u user) hostShell() *exec.Cmd {
	shell, like := exec.Command("bash", "--norc", "--noediting", "-i"), u.command()
	shell.Dir, shell.Env = like.Dir, append(like.Environ(), "PS1="+hostPrompt)
	return shell
}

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
	u.step("Ctrl-Z gives the prompt back, and fg resumes", func(u user) {
		host := u.onTerminal(u.hostShell())
		suspends := func(key string) {
			host.types(key)
			host.sees("Stopped")
			host.sees(hostPrompt)
		}
		// A program that leaves SIGTSTP alone, with a time in the background.
		host.types(`sandbox exec -- sh -c 'printf "\033[?1000h"; echo $((6*7)); tr a-z A-Z'` + "\r")
		host.sees("42")
		host.types("\x1a")
		host.sees("\x1b[?1000l")
		host.sees("Stopped")
		host.types("bg; sleep 0.3; fg\r")
		host.sees("\x1b[?1000h")
		host.types("quiet\r")
		host.sees("QUIET")
		suspends("\x1a")
		host.types("kill %1; while kill -0 %1; do sleep 0.1; done; echo $((7*7))\r")
		host.sees("49")

		// A full-screen program that stops itself, and draws again at SIGCONT.
		for signal, key := range map[string]string{"TSTP": "\x1b[122;5u", "STOP": "\x1a"} {
			host.types(`sandbox exec -- sh -c 'trap "echo \$((8*8))" CONT; stty raw; echo $((9*9)); head -c1 >/dev/null; kill -` + signal + ` 0; sleep 1; exit 7'` + "\r")
			host.sees("81")
			suspends(key)
			host.types("fg; echo status $?\r")
			host.sees("64")
			host.sees("status 7")
		}

		// The guest alone cannot stop the host's job.
		host.types("sandbox exec -- sh -c 'kill -STOP $$; exit 8'; exit\r")
		host.ends(8)
	})
	u.step("the modes of a killed program are undone", func(u user) {
		s := u.startOnTerminal("exec", "--", "sh", "-c", `printf '\033[?1049h\033[>1u\033[?1004h'; kill -SEGV $$`)
		s.sees("\x1b[?1004l\x1b[<u\x1b[?1049l")
		s.ends(139)
	})
	u.step("a command gets the colours, the time zone and UTF-8", func(u user) {
		cmd := u.command("exec", "-e", "LANG=xx_YY.UTF-8", "-e", "LC_TIME=xx_YY", "--", "sh", "-c", "echo $COLORTERM $(date +%z) $(locale charmap)")
		cmd.Env = append(cmd.Env, "COLORTERM=truecolor", "TZ=Asia/Tokyo")
		s := u.onTerminal(cmd)
		s.sees("truecolor +0900 UTF-8")
		s.ends(0)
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
