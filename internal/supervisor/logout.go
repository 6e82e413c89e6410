package supervisor

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/sandbox/sandbox/internal/scope"
	"github.com/sandbox/sandbox/internal/wire"
)

// This file lets a sandbox end well at a logout or a shutdown of the host.

// signalFlushTimeout bounds the flush of a guest that hangs or is being saved.
const signalFlushTimeout = 5 * time.Second

// enterScope moves the supervisor and its VMM into a systemd scope, if they need one.
// It runs once the guest is ready, since a move between cgroups takes milliseconds.
func (s *supervisor) enterScope() {
	if s.launch.Record.Throwaway { // it is meant to end with its caller
		return
	}
	unit := scope.Unit{Name: "sandbox-" + s.dir.Name(), Description: "Sandbox " + s.dir.Name(), PIDs: []int{os.Getpid(), s.machine.PID()}}
	if err := unit.Start(s.life, s.host.Env.Get("XDG_RUNTIME_DIR")); err != nil && s.life.Err() == nil {
		s.log.Print("a logout may kill this sandbox without warning, since it has no systemd scope: ", err)
	}
}

// flushOnSignal writes out the guest's cache before the slower steps of a stop,
// since whoever has sent the signal may follow it with SIGKILL within seconds.
func (s *supervisor) flushOnSignal() {
	if s.isDisposable() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), signalFlushTimeout)
	defer cancel()
	s.machine.Continue()
	_, err := wire.Flush.Call(ctx, s.machine.Open, wire.Sync)
	if err = cmp.Or(ctx.Err(), err); err != nil {
		s.log.Print("signalled, and could not flush the disk: ", err)
		return
	}
	s.log.Print("signalled, and flushed the disk")
}
