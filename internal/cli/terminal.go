package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/sandbox/sandbox/internal/ui"
	"github.com/sandbox/sandbox/internal/wire"
)

// tidyTerminal undoes what a full-screen program that was cut off has set: the
// alternate screen, mouse reports, bracketed paste, a hidden cursor and colours.
const tidyTerminal = "\x1b[?1047l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l\x1b[?1l\x1b[?25h\x1b[0m\r\n"

// isForeground reports whether f is a terminal that we may take over. A
// background job that tried would be stopped.
func isForeground(f *os.File) bool {
	if !ui.IsTerminal(f) {
		return false
	}
	group, err := unix.IoctlGetInt(int(f.Fd()), unix.TIOCGPGRP)
	return errors.Is(err, unix.ENOTTY) || group == unix.Getpgrp()
}

// makeRaw hands the keyboard to the guest's terminal, if there is a keyboard.
func (a *app) makeRaw() (restore func(tidy bool), err error) {
	if !isForeground(a.ui.In) {
		return func(bool) {}, nil
	}
	fd := int(a.ui.In.Fd())
	saved, err := term.MakeRaw(fd)
	return func(tidy bool) {
		if tidy && ui.IsTerminal(a.ui.Out) {
			_, _ = a.ui.Out.WriteString(tidyTerminal)
		}
		_ = term.Restore(fd, saved)
	}, err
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
