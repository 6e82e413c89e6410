package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/sandbox/sandbox/internal/termmodes"
	"github.com/sandbox/sandbox/internal/ui"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	// stopTimeout is how long a SIGTSTP may take to stop this process. Without a shell above, it never does.
	stopTimeout = 500 * time.Millisecond
	// foregroundPoll is how often a job that runs in the background looks for `fg`, which sends it no signal.
	foregroundPoll = 100 * time.Millisecond
)

// terminalVariables tell programs what the terminal can do, beyond its TERM.
var terminalVariables = []string{"COLORTERM", "COLORFGBG", "NO_COLOR", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "VTE_VERSION"}

func (a *app) terminalEnv() (env []string) {
	for _, name := range terminalVariables {
		if value := a.env.Get(name); value != "" {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// isForeground reports whether f is a terminal that we may take over. A
// background job that tried would be stopped.
func isForeground(f *os.File) bool {
	if !ui.IsTerminal(f) {
		return false
	}
	group, err := unix.IoctlGetInt(int(f.Fd()), unix.TIOCGPGRP)
	return errors.Is(err, unix.ENOTTY) || group == unix.Getpgrp()
}

// terminal is the user's terminal while a command in a guest has it.
type terminal struct {
	in, out *os.File
	// hasTypedSuspend keeps a guest from stopping this process unasked.
	hasTypedSuspend atomic.Bool

	mu       sync.Mutex
	cooked   *term.State // nil unless the keyboard is raw
	modes    *termmodes.Tracker
	isUndone bool // the modes have been undone, for a stop or for good
	isClosed bool
}

// lendTerminal connects streams to whichever of stdin and stdout is a terminal.
func (a *app) lendTerminal(ctx context.Context, streams *wire.Streams) (*terminal, error) {
	t := &terminal{in: a.ui.In, out: a.ui.Out, modes: termmodes.New()}
	if isForeground(t.in) {
		streams.Stdin, streams.Stopped = t, t.suspend
	}
	if ui.IsTerminal(t.out) {
		streams.Stdout = t
	}
	streams.Resizes = a.resizes(ctx)
	return t, t.take()
}

// take hands the keyboard to the guest, and sets its modes again, unless this is a background job.
func (t *terminal) take() (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.isClosed || t.cooked != nil || !isForeground(t.in) {
		return nil
	}
	if t.isUndone {
		t.isUndone = false
		_, _ = t.out.WriteString(t.modes.Redo())
		_ = syscall.Kill(os.Getpid(), syscall.SIGWINCH) // the shell got those that came meanwhile
	}
	t.cooked, err = term.MakeRaw(int(t.in.Fd()))
	return err
}

// giveBack leaves the terminal as it was before take. It is called with t.mu held.
func (t *terminal) giveBack() {
	if undo := t.modes.Undo(); undo != "" && !t.isUndone {
		_, _ = t.out.WriteString(undo)
	}
	if t.cooked != nil {
		_ = term.Restore(int(t.in.Fd()), t.cooked)
	}
	t.cooked, t.isUndone = nil, true
}

// close gives the terminal back for good. After a command that was cut off, it starts a new line.
func (t *terminal) close(wasCutOff bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.giveBack()
	if t.isClosed = true; wasCutOff && ui.IsTerminal(t.out) {
		_, _ = t.out.WriteString("\n")
	}
}

// suspend stops this job as the terminal would have, and returns after `fg` or `bg`.
func (t *terminal) suspend() {
	if !t.hasTypedSuspend.Swap(false) {
		return
	}
	t.mu.Lock()
	t.giveBack()
	t.mu.Unlock()
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	_ = syscall.Kill(0, syscall.SIGTSTP)
	select {
	case <-continued:
	case <-time.After(stopTimeout):
	}
	_ = t.take()
}

// Read waits out the time in the background, where a read fails as if the input had ended.
func (t *terminal) Read(p []byte) (int, error) {
	n, err := t.in.Read(p)
	for errors.Is(err, syscall.EIO) && ui.IsTerminal(t.in) {
		if time.Sleep(foregroundPoll); isForeground(t.in) {
			_ = t.take()
			n, err = t.in.Read(p)
		}
	}
	if wire.HasSuspendKey(p[:n]) {
		t.hasTypedSuspend.Store(true)
	}
	return n, err
}

func (t *terminal) Write(p []byte) (int, error) {
	t.mu.Lock()
	isClosed := t.isClosed // a call that was given up may still be writing
	t.modes.Observe(p)
	t.mu.Unlock()
	if isClosed {
		return 0, os.ErrClosed
	}
	return t.out.Write(p)
}

func (t *terminal) mayHaveCopied(text string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.modes.MayHaveCopied(text)
}

// note prints a line of our own amid the guest's output, which a redraw is about to replace.
func (t *terminal) note(line string) { t.resetModes("\r\n" + line + "\r\n") }

// startAfresh empties the screen, by scrolling so that nothing on it is lost.
func (t *terminal) startAfresh(size wire.WindowSize) {
	t.resetModes(strings.Repeat("\n", int(size.Rows)) + ansi.CursorHomePosition)
}

// resetModes undoes and forgets the guest's modes, and then writes text.
func (t *terminal) resetModes(text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.isClosed {
		_, _ = t.out.WriteString(t.modes.Undo() + text)
		t.modes.Forget()
	}
}

func (a *app) windowSize() wire.WindowSize {
	for _, f := range []*os.File{a.ui.Out, a.ui.In, a.ui.Err} {
		if columns, rows, err := term.GetSize(int(f.Fd())); err == nil && columns > 0 {
			return wire.WindowSize{Rows: uint16(rows), Columns: uint16(columns)}
		}
	}
	return wire.WindowSize{Rows: 24, Columns: 80}
}

// resizes reports the window's size now, which may have changed during a boot,
// and after each change.
func (a *app) resizes(ctx context.Context) <-chan wire.WindowSize {
	changed, sizes := make(chan os.Signal, 1), make(chan wire.WindowSize)
	signal.Notify(changed, syscall.SIGWINCH)
	go func() {
		defer signal.Stop(changed)
		for ctx.Err() == nil {
			select {
			case sizes <- a.windowSize():
			case <-ctx.Done():
			}
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}()
	return sizes
}
