package scenarios

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// user has a home of their own, and leaves nothing running in it.
type user struct {
	*testing.T
	dir string
	cwd string // where commands run, if not in dir
}

func newUser(t *testing.T) user {
	t.Parallel()
	u := user{T: t, dir: t.TempDir()}
	u.must(fitHost(u.dir))
	t.Cleanup(func() { u.must(tidy(u.dir)) })
	return u
}

func (u user) step(name string, do func(u user)) {
	u.Run(name, func(t *testing.T) { do(user{t, u.dir, u.cwd}) })
}

func (u user) must(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

func (u user) command(args ...string) *exec.Cmd {
	cmd := command(u.dir, args...)
	cmd.Dir = cmp.Or(u.cwd, u.dir)
	return cmd
}

func (u user) sandbox(args ...string) string {
	u.Helper()
	out, err := u.command(args...).CombinedOutput()
	if err != nil {
		u.Fatalf("sandbox %v: %v\n%s", args, err, out)
	}
	return string(out)
}

// sleeps counts the sleep processes in the default sandbox.
func (u user) sleeps() string {
	u.Helper()
	return strings.TrimSpace(u.sandbox("exec", "--", "sh", "-c", "pgrep -cx sleep || true"))
}

// leftovers lists every sandbox, half-made directory, lock and process.
func (u user) leftovers() []string {
	entries, _ := filepath.Glob(u.dir + "/home/sandboxes/*")
	return append(entries, processes(u.dir)...)
}

// session is a sandbox command that is still running.
type session struct {
	user
	cmd      *exec.Cmd
	keyboard io.Writer

	mu     sync.Mutex
	screen bytes.Buffer
}

func (s *session) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.screen.Write(p)
}

func (u user) start(args ...string) *session {
	u.Helper()
	s := &session{user: u, cmd: u.command(args...)}
	s.cmd.Stdout, s.cmd.Stderr = s, s
	var err error
	s.keyboard, err = s.cmd.StdinPipe()
	u.must(err)
	u.must(s.cmd.Start())
	u.Cleanup(func() { _ = s.cmd.Process.Kill() })
	return s
}

// terminal is a session on a pseudo-terminal.
type terminal struct {
	*session
	master *os.File
	modes  *unix.Termios // before the session
}

func (u user) startOnTerminal(args ...string) terminal {
	u.Helper()
	return u.onTerminal(u.command(args...))
}

func (u user) onTerminal(cmd *exec.Cmd) terminal {
	u.Helper()
	master, slave, err := pty.Open()
	u.must(err)
	u.must(pty.Setsize(master, &pty.Winsize{Rows: 30, Cols: 100}))
	t := terminal{session: &session{user: u, cmd: cmd, keyboard: master}, master: master}
	t.modes, err = unix.IoctlGetTermios(int(master.Fd()), unix.TCGETS)
	u.must(err)
	t.cmd.Stdin, t.cmd.Stdout, t.cmd.Stderr = slave, slave, slave
	t.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	u.must(t.cmd.Start())
	u.Cleanup(func() { _, _, _ = t.cmd.Process.Kill(), slave.Close(), master.Close() })
	go func() { _, _ = io.Copy(t.session, master) }()
	return t
}

func (t terminal) isRestored() bool {
	modes, err := unix.IoctlGetTermios(int(t.master.Fd()), unix.TCGETS)
	t.must(err)
	return *modes == *t.modes
}

func (t terminal) ends(status int) {
	t.Helper()
	t.session.ends(status)
	if !t.isRestored() {
		t.Error("the terminal was not restored")
	}
}

func (s *session) types(keys string) {
	s.Helper()
	_, err := io.WriteString(s.keyboard, keys)
	s.must(err)
}

// sees waits for text, and forgets the screen up to its end.
func (s *session) sees(text string) {
	s.Helper()
	if !eventually(func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		at := strings.Index(s.screen.String(), text)
		if at >= 0 {
			s.screen.Next(at + len(text))
		}
		return at >= 0
	}) {
		s.Fatalf("never saw %q in\n%s", text, s)
	}
}

func (s *session) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return fmt.Sprintf("%q", s.screen.String())
}

func (s *session) signal(sig syscall.Signal) { s.must(s.cmd.Process.Signal(sig)) }

// wait returns the status as a shell would show it.
func (s *session) wait() int {
	defer time.AfterFunc(patience, func() { _ = s.cmd.Process.Signal(syscall.SIGABRT) }).Stop()
	_ = s.cmd.Wait()
	if status := s.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return s.cmd.ProcessState.ExitCode()
}

func (s *session) ends(status int) {
	s.Helper()
	if got := s.wait(); got != status {
		s.Fatalf("exit status %d, want %d, after\n%s", got, status, s)
	}
}
