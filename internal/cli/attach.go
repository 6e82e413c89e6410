package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	// termGrace is how long a command may take over SIGTERM or SIGHUP.
	termGrace = 10 * time.Second
	// killGrace is how long a guest may take to report a kill.
	killGrace = 3 * time.Second
	// maxInterrupts is how many Ctrl-Cs it takes to kill a command that ignores them.
	maxInterrupts = 3
)

// attach runs a process as if it were our child: with our streams, our signals and our terminal.
func (a *app) attach(ctx context.Context, p *sandbox.Process) (wire.Exit, error) {
	var stdout, stderr capture
	streams := wire.Streams{Stdin: a.ui.In, Stdout: a.ui.Out, Stderr: a.ui.Err}
	if a.json.isOn {
		streams.Stdout, streams.Stderr = &stdout, &stderr
	}
	exit, err := a.runAttached(ctx, p, streams)
	if a.json.command = describeCommand(p.Command, exit, err == nil, &stdout, &stderr); errors.Is(err, wire.ErrLost) {
		err = hint.With(err, "it was stopped or suspended, or it crashed: see `sandbox logs`")
	}
	if asJSON(a, a.json.command); err != nil {
		return exit, err
	}
	for _, warning := range p.Warnings(ctx, exit) {
		a.ui.Warnf("%s", warning)
	}
	if exit.TimedOut {
		a.fail(errcode.Timeout.Wrap(fmt.Errorf("timed out after %v", p.Command.Timeout)))
	} else if exit.Problem != "" {
		a.fail(errors.New(exit.Problem))
	}
	return exit, nil
}

// statusOf turns a command's exit status into the error that makes this process exit with it.
func statusOf(exit wire.Exit, err error) error {
	if err == nil && exit.Status != 0 {
		return exitError(exit.Status)
	}
	return err
}

func (a *app) runAttached(ctx context.Context, p *sandbox.Process, streams wire.Streams) (exit wire.Exit, err error) {
	received := make(chan os.Signal, 8)
	notify(received, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	// With these, a closed pipe or a background job's terminal gives an error
	// instead of ending or stopping this process.
	signal.Ignore(syscall.SIGPIPE, syscall.SIGTTIN)
	if err := context.Cause(ctx); err != nil {
		return exit, err
	}
	// From here on, signals are for the command.
	ctx, giveUp := context.WithCancelCause(context.WithoutCancel(ctx))
	defer giveUp(nil)

	signals := make(chan syscall.Signal, 8)
	streams.Signals = signals
	if p.Command.Terminal != nil && !p.Command.Detach {
		var t *terminal
		if t, err = a.lendTerminal(ctx, &streams); err != nil {
			return exit, err
		}
		if isForeground(t.in) {
			streams.Stdin = a.newKeyboard(ctx, t, p, strings.Join(p.Command.Args, " "))
		}
		defer func() {
			t.close(err != nil || exit.TimedOut || exit.Status == sandbox.ExitSignal+uint8(syscall.SIGKILL))
		}()
	}
	go p.WatchHostQuestions(ctx, a.advise)
	go forwardSignals(ctx, received, signals, p.Command.Terminal != nil, giveUp)
	return p.Run(ctx, streams)
}

// advise prints a line while a command runs, which may have made the terminal raw.
func (a *app) advise(text string) {
	if text = "sandbox: " + ui.Clean(text); ui.IsTerminal(a.ui.Err) {
		text = "\r\n" + text + "\r"
	}
	_, _ = a.ui.Err.WriteString(text + "\n")
}

// forwardSignals passes signals on, and sees to it that those meant to end the
// command do end it.
func forwardSignals(ctx context.Context, received <-chan os.Signal, guest chan<- syscall.Signal, onTerminal bool, giveUp func(error)) {
	send := func(sig syscall.Signal) {
		select {
		case guest <- sig:
		default:
		}
	}
	killAfter := func(grace time.Duration, cause syscall.Signal) {
		time.AfterFunc(grace, func() { send(syscall.SIGKILL) })
		time.AfterFunc(grace+killGrace, func() { giveUp(signalError(cause)) })
	}
	for interrupts := 0; ; {
		var sig syscall.Signal
		select {
		case s := <-received:
			sig = s.(syscall.Signal)
		case <-ctx.Done():
			return
		}
		send(sig)
		switch sig {
		case syscall.SIGINT:
			if interrupts++; interrupts == maxInterrupts {
				killAfter(0, sig)
			}
		case syscall.SIGTERM, syscall.SIGHUP:
			if onTerminal {
				// An interactive shell ignores SIGTERM, but its terminal is going away.
				send(syscall.SIGHUP)
			}
			killAfter(termGrace, sig)
		}
	}
}
