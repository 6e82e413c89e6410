package secrets

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"golang.org/x/term"

	"github.com/sandbox/sandbox/internal/hint"
)

// fromCommand runs the secret's command with sh and returns what it prints.
func (s Entry) fromCommand(ctx context.Context) (string, error) {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", s.Command)
	// In a project, the command could pick up files that a guest wrote.
	cmd.Dir = "/"
	// Piped input is meant for the command in the guest, so pass on only a terminal.
	if term.IsTerminal(int(os.Stdin.Fd())) {
		cmd.Stdin = os.Stdin
	}
	var out cappedBuffer
	cmd.Stdout, cmd.Stderr = &out, os.Stderr
	// A daemon that the command starts, such as gpg-agent, may keep the pipe open.
	cmd.WaitDelay = time.Second
	err := cmd.Run()
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) && len(out) < MaxInput {
		return "", hint.With(fmt.Errorf("the command for %s failed: %w", s.Name, err),
			"`sandbox secret ls` shows the command; check that it works in a shell")
	}
	return s.clean(string(out))
}

// cappedBuffer fails once it holds MaxInput bytes, which closes the pipe of a
// command that would print forever.
type cappedBuffer []byte

func (b *cappedBuffer) Write(p []byte) (int, error) {
	n := min(len(p), MaxInput-len(*b))
	*b = append(*b, p[:n]...)
	if n < len(p) {
		return n, errors.New("too much output")
	}
	return n, nil
}
