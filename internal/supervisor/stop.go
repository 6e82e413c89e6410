package supervisor

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/wire"
)

// shutdownTimeout is how long a guest gets to flush its disk.
const shutdownTimeout = time.Minute

var errNoAnswer = errors.New("the guest did not answer")

// stop ends the VM. Every caller gets the outcome of the first.
func (s *supervisor) stop(req control.StopRequest) control.StopReply {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped != nil {
		return *s.stopped
	}
	s.refuseCalls()
	wasFrozen := s.killIfFrozen()
	defer wasFrozen()
	for _, f := range s.features {
		f.BeforeStop(req, s.stopped)
	}
	hasUnsavedNotes := s.stopped.Memory != nil && s.stopped.Memory.Problem != ""
	if req.Discard && !hasUnsavedNotes || s.isDisposable() && !req.FlushOnly {
		s.machine.Kill()
		return *s.stopped
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), shutdownTimeout, errNoAnswer)
	defer cancel()
	shutdown := s.machine.Shutdown
	if req.FlushOnly || s.launch.Record.Throwaway {
		shutdown = s.machine.Freeze
	}
	err := shutdown(ctx)
	s.machine.Kill()
	if err != nil && wasFrozen() {
		err = errNoAnswer
	} else if errors.Is(err, wire.ErrLost) {
		err = errors.New("the VM ended by itself")
	}
	if err != nil {
		s.stopped.Unclean = err.Error()
		s.log.Print("stopped uncleanly: ", err)
	} else {
		s.log.Print("stopped")
	}
	return *s.stopped
}

// refuseCalls closes the socket. The caller holds s.mu.
func (s *supervisor) refuseCalls() {
	s.stopped = &control.StopReply{}
	_ = s.listener.Close()
	_ = os.Remove(s.dir.Socket())
}

// killIfFrozen keeps a stop from waiting for a guest that gives no sign of life.
// It returns a function that ends the watch, and reports whether it has killed.
func (s *supervisor) killIfFrozen() (end func() bool) {
	s.machine.Continue()
	ctx, cancel := context.WithCancel(context.Background())
	var killed atomic.Bool
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(time.Second):
			}
			if !s.machine.IsResponsive(s.silenceLimit()) {
				killed.Store(true)
				s.machine.Kill()
			}
		}
	}()
	return func() bool { cancel(); return killed.Load() }
}
