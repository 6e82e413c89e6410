package cli

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/secrets"
	"github.com/sandbox/sandbox/internal/ui"
)

// longestLine is where a terminal starts to drop what is typed, without a word.
const longestLine = 4095

// readHidden returns up to limit bytes of stdin or, from a terminal, one line
// that is typed without echo.
func (a *app) readHidden(ctx context.Context, prompt string, limit int) (string, error) {
	in := io.LimitReader(a.ui.In, int64(limit))
	if !ui.IsTerminal(a.ui.In) {
		return interruptibly(ctx, func() ([]byte, error) { return io.ReadAll(in) })
	}
	fd := int(a.ui.In.Fd())
	saved, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	if err != nil {
		return "", err
	}
	hidden := *saved
	hidden.Lflag = hidden.Lflag&^unix.ECHO | unix.ICANON | unix.ISIG
	hidden.Iflag |= unix.ICRNL
	if err := unix.IoctlSetTermios(fd, unix.TCSETS, &hidden); err != nil {
		return "", err
	}
	defer func() {
		// This form drops unread input, or the shell would run the rest of a paste.
		_ = unix.IoctlSetTermios(fd, unix.TCSETSF, saved)
		_, _ = a.ui.Err.WriteString("\n")
	}()
	_, _ = a.ui.Err.WriteString(prompt + " (hidden): ")
	line, err := interruptibly(ctx, func() ([]byte, error) { return bufio.NewReader(in).ReadBytes('\n') })
	switch {
	case len(line) > longestLine:
		return "", hint.With(errors.New("that is more than a terminal takes in one line"), "pipe it in instead")
	case errors.Is(err, io.EOF):
		return line, nil
	}
	return line, err
}

// interruptibly abandons a read when ctx ends, since the signal no longer ends the process.
func interruptibly(ctx context.Context, read func() ([]byte, error)) (string, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return string(data), err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// readWord takes a line from the terminal, and nothing that was typed before the question.
func (a *app) readWord(ctx context.Context, prompt string) (string, error) {
	_ = unix.IoctlSetInt(int(a.ui.In.Fd()), unix.TCFLSH, unix.TCIFLUSH)
	_, _ = a.ui.Err.WriteString(prompt)
	line, err := interruptibly(ctx, func() ([]byte, error) {
		line := make([]byte, longestLine+1)
		n, err := a.ui.In.Read(line)
		return line[:n], err
	})
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return strings.ToLower(strings.TrimSpace(line)), err
}

// canAsk reports whether there is a user at a terminal.
func (a *app) canAsk() bool { return isForeground(a.ui.In) && ui.IsTerminal(a.ui.Err) }

// confirm asks a question whose answer is no by default.
func (a *app) confirm(ctx context.Context, question string) bool {
	word, _ := a.readWord(ctx, question+" [y/N] ")
	return word == "y" || word == "yes"
}

// readSecret is a sandbox.ValueReader.
func (a *app) readSecret(ctx context.Context, name string) (string, error) {
	return a.readHidden(ctx, "Value of "+name, secrets.MaxInput)
}
