package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	exitTimeout = 124

	// termGrace is how long a command may take over SIGTERM or SIGHUP.
	termGrace = 10 * time.Second
	// killGrace is how long a guest may take to report a kill.
	killGrace = 3 * time.Second
	// maxInterrupts is the Ctrl-C that kills a command which outlives the others.
	maxInterrupts = 3
)

// attach runs a command in a guest as if it were our child: with our streams,
// our signals and our terminal. Its status comes back as an exitError.
func (a *app) attach(ctx context.Context, m *sandbox.Manager, open wire.Opener, command wire.Command) error {
	began := time.Now()
	exit, err := a.runAttached(ctx, open, command)
	if err == nil {
		for _, warning := range m.Aftermath(ctx, open, began, exit) {
			a.ui.Warnf("%s", warning)
		}
	}
	sig, signalled := errors.AsType[signalError](err)
	switch {
	case signalled:
		return exitError(exitSignal + int(sig))
	case errors.Is(err, syscall.EPIPE):
		return exitError(exitSignal + int(syscall.SIGPIPE))
	case exit.TimedOut || errors.Is(err, context.DeadlineExceeded):
		a.ui.Error(fmt.Errorf("timed out after %v", command.Timeout))
		return exitError(exitTimeout)
	case errors.Is(err, wire.ErrLost):
		return hint.With(err, "it was stopped or suspended, or it crashed: see `sandbox logs`")
	case err != nil:
		return err
	case exit.Problem != "":
		a.ui.Error(errors.New(exit.Problem))
	}
	if exit.Status != 0 {
		return exitError(exit.Status)
	}
	return nil
}

func (a *app) runAttached(ctx context.Context, open wire.Opener, command wire.Command) (exit wire.Exit, err error) {
	received := make(chan os.Signal, 8)
	notify(received, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	// With these, a closed pipe or a background job's terminal gives an error
	// instead of ending or stopping this process.
	signal.Ignore(syscall.SIGPIPE, syscall.SIGTTIN)
	if err := context.Cause(ctx); err != nil {
		return exit, err
	}
	// From here on, signals are for the command.
	outer := ctx
	ctx, giveUp := context.WithCancelCause(context.WithoutCancel(ctx))
	defer giveUp(nil)
	defer context.AfterFunc(outer, func() {
		if isFrozen(outer) {
			giveUp(context.Cause(outer))
		}
	})()
	if command.Timeout > 0 {
		// The guest enforces the timeout, but cannot be relied on to.
		defer time.AfterFunc(command.Timeout+termGrace, func() { giveUp(context.DeadlineExceeded) }).Stop()
	}

	signals := make(chan syscall.Signal, 8)
	streams := wire.Streams{Stdin: a.ui.In, Stdout: a.ui.Out, Stderr: a.ui.Err, Signals: signals}
	if command.Terminal != nil {
		var restore func(tidy bool)
		if restore, err = a.makeRaw(); err != nil {
			return exit, err
		}
		defer func() { restore(err != nil || exit.Status == exitSignal+uint8(syscall.SIGKILL)) }()
		streams.Resizes = a.resizes(ctx)
	}
	go forwardSignals(ctx, received, signals, command.Terminal != nil, giveUp)
	return wire.Run(ctx, open, command, streams)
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
