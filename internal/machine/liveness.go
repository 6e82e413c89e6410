package machine

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/wire"
)

// silenceTick is the step in which silence is counted. Counting steps leaves out
// any time for which this process was itself stopped.
const silenceTick = 100 * time.Millisecond

// liveness tells a busy guest from a hung one. It sends one ping at a time, and only when asked,
// so that an idle guest stays idle.
type liveness struct {
	// paused is set while the host keeps the guest from running.
	paused atomic.Bool
	// silence is how long the guest has sent nothing at all while a ping was pending.
	silence atomic.Int64

	mu       sync.Mutex
	answered chan struct{} // closed when the pending ping ends; nil if there is none
}

// Pause stops the guest's CPUs. The time until Resume does not count as silence.
func (m *Machine) Pause(ctx context.Context) error {
	err := m.VM.Pause(ctx)
	m.live.paused.Store(err == nil)
	return err
}

// Resume undoes Pause.
func (m *Machine) Resume(ctx context.Context) error {
	m.live.paused.Store(false)
	return m.VM.Resume(ctx)
}

// IsFrozen reports, without waiting, whether a signal has stopped the VMM, or
// IsResponsive has already found the guest silent for limit.
func (m *Machine) IsFrozen(limit time.Duration) bool {
	return m.isSilent(limit) || isStopped(m.PID())
}

func (m *Machine) isSilent(limit time.Duration) bool {
	return time.Duration(m.live.silence.Load()) >= limit
}

// IsResponsive reports whether the guest gives a sign of life before it has been
// silent for limit. Any frame will do, since a ping can wait behind bulk data.
func (m *Machine) IsResponsive(limit time.Duration) bool {
	heard, answered := m.session.Frames(), m.ping()
	for !m.live.paused.Load() && m.session.Frames() == heard {
		if m.isSilent(limit) {
			return false
		}
		select {
		case <-answered:
			return true
		case <-time.After(silenceTick):
		}
	}
	return true
}

func (m *Machine) ping() <-chan struct{} {
	l := &m.live
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.answered != nil {
		return l.answered
	}
	l.answered = make(chan struct{})
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = wire.Clock.Call(context.Background(), m.Open, 0) // an error does not count as silence
	}()
	go func() {
		m.countSilence(ended)
		l.mu.Lock()
		defer l.mu.Unlock()
		close(l.answered)
		l.answered = nil
	}()
	return l.answered
}

func (m *Machine) countSilence(until <-chan struct{}) {
	defer m.live.silence.Store(0)
	for heard := m.session.Frames(); ; {
		select {
		case <-until:
			return
		case <-time.After(silenceTick):
		}
		if now := m.session.Frames(); now != heard || m.live.paused.Load() {
			heard = now
			m.live.silence.Store(0)
		} else {
			m.live.silence.Add(int64(silenceTick))
		}
	}
}

// Continue sends SIGCONT to a VMM that a signal has stopped.
func (m *Machine) Continue() {
	select {
	case <-m.Done(): // its PID may have been reused
	default:
		if isStopped(m.PID()) {
			_ = syscall.Kill(m.PID(), syscall.SIGCONT)
			m.live.silence.Store(0)
		}
	}
}

func isStopped(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// The state follows the program's name, which may hold anything.
	return bytes.HasPrefix(stat[bytes.LastIndexByte(stat, ')')+1:], []byte(" T"))
}
