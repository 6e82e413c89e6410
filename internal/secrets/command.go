package secrets

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"golang.org/x/term"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
)

// fromCommand runs the secret's command with sh and returns what it prints.
func (s Entry) fromCommand(ctx context.Context, env config.Env) (string, error) {
	cmd := env.Command(ctx, "/bin/sh", "-c", s.Command)
	// Piped input is meant for the command in the guest, so pass on only a terminal.
	if term.IsTerminal(int(os.Stdin.Fd())) {
		cmd.Stdin = os.Stdin
	}
	var out cappedBuffer
	cmd.Stdout, cmd.Stderr = &out, os.Stderr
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
