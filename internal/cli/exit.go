package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
)

// Exit statuses, which scripts depend on.
const (
	exitFailure = 1
	exitUsage   = 2
	exitSandbox = 125 // sandbox itself failed, in a command that passes on another's status
)

// passesStatus is the annotation of commands that exit with the status of the
// program they run.
const passesStatus = "passes-status"

// exitError ends a command with a status and no message.
type exitError int

func (e exitError) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// exitStatus reports err and chooses the status for it.
func (a *app) exitStatus(ctx context.Context, cmd *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitError](err); ok {
		return int(status)
	}
	if sig, ok := errors.AsType[signalError](context.Cause(ctx)); ok {
		a.json.note(errcode.Interrupted.Wrap(sig))
		return sandbox.ExitSignal + int(sig)
	}
	usage := errcode.Of(err) == errcode.Usage
	switch {
	case hint.Of(err) != "":
	case usage:
		err = hint.With(err, "see `%s --help`", cmd.CommandPath())
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		err = hint.With(err, "free some disk space (`sandbox prune` drops what can be pulled again, and what is kept for undo), then repeat the command")
	}
	a.fail(err)
	switch {
	case cmd.Annotations[passesStatus] != "" && errcode.Of(err) == errcode.Timeout:
		return sandbox.ExitTimeout
	case cmd.Annotations[passesStatus] != "":
		return exitSandbox
	case usage:
		return exitUsage
	default:
		return exitFailure
	}
}

// signalError is the cause of a context that a signal ended.
type signalError syscall.Signal

func (e signalError) Error() string { return syscall.Signal(e).String() }

// cancelOnSignal turns the signals that end a program into the end of a
// context, so that a command can clean up first.
func cancelOnSignal(parent context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		select {
		case sig := <-signals:
			cancel(signalError(sig.(syscall.Signal)))
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

// notify is signal.Notify for those of the signals that the parent process did
// not ask to ignore, as nohup does.
func notify(c chan<- os.Signal, signals ...os.Signal) {
	for _, sig := range signals {
		if !signal.Ignored(sig) {
			signal.Notify(c, sig)
		}
	}
}
