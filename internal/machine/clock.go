package machine

import (
	"context"
	"math"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

const (
	clockTolerance = 100 * time.Millisecond
	clockInterval  = 15 * time.Second
)

// SyncClock sets the guest's clock if it is off by more than the call's latency can explain.
func (m *Machine) SyncClock(ctx context.Context) error {
	before := time.Now()
	guest, err := wire.Clock.Call(ctx, m.Open, 0)
	if err != nil {
		return err
	}
	delay := time.Since(before) / 2
	if off := before.Add(delay).Sub(guest); off.Abs() > delay+clockTolerance {
		_, err = wire.Clock.Call(ctx, m.Open, off)
	}
	return err
}

// KeepClock syncs the guest's clock until ctx ends: periodically against drift, and at once when
// the host wakes from sleep or has its own clock set.
func (m *Machine) KeepClock(ctx context.Context) error {
	fd, err := unix.TimerfdCreate(unix.CLOCK_REALTIME, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("timerfd_create", err)
	}
	// A timer that never fires, but is cancelled by every jump of the clock.
	never := unix.ItimerSpec{Value: unix.NsecToTimespec(math.MaxInt64)}
	err = unix.TimerfdSettime(fd, unix.TFD_TIMER_ABSTIME|unix.TFD_TIMER_CANCEL_ON_SET, &never, nil)
	jumps := os.NewFile(uintptr(fd), "timerfd")
	defer jumps.Close()
	if err != nil {
		return os.NewSyscallError("timerfd_settime", err)
	}
	defer context.AfterFunc(ctx, func() { _ = jumps.Close() })()
	for ctx.Err() == nil {
		_ = jumps.SetReadDeadline(time.Now().Add(clockInterval))
		_, _ = jumps.Read(make([]byte, 8))
		// If the guest is too busy to answer, the next round tries again.
		_ = m.SyncClock(ctx)
	}
	return nil
}
