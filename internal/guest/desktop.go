package guest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/sandbox/sandbox/internal/guest/x11"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/wire"
)

// What the desktop's image provides.
const (
	desktopUnit   = "/usr/lib/systemd/system/desktop.target"
	displaySocket = "@/tmp/.X11-unix/X0" // abstract, and so safe from whoever clears /tmp
	vncSocket     = "/run/desktop/vnc.sock"
)

// displayTimeout lets systemd restart an X server that has ended.
const displayTimeout = 20 * time.Second

// desktop is init's part in a desktop.
type desktop struct {
	// settled is closed once the desktop is drawn, or has failed with startErr. Without systemd it is nil.
	settled  chan struct{}
	startErr error
	hands    sync.Mutex // two gestures at once would garble each other
}

func (d *desktop) offer(services wire.Mux) {
	x11.Quiet()
	wire.CheckDesktop.Handle(services, func(*wire.Stream, wire.None) (wire.None, error) { return wire.None{}, d.check() })
	wire.Screenshot.Handle(services, d.screenshot)
	wire.Input.Handle(services, d.input)
	wire.View.Handle(services, func(s *wire.Stream, _ wire.None) (wire.None, error) {
		conn, err := d.dial(context.Background(), vncSocket)
		if err != nil {
			return wire.None{}, err
		}
		return wire.None{}, s.Splice(conn)
	})
}

func (d *desktop) check() error {
	switch _, err := os.Stat(desktopUnit); {
	case err != nil:
		name, _ := os.Hostname()
		return hint.With(errors.New("this sandbox has no desktop"),
			"make one that has with `sandbox up NAME --profile desktop`, or swap this one's system with `sandbox reset %s --profile desktop`", name)
	case d.settled == nil:
		return hint.With(errors.New("this sandbox's desktop needs systemd"), "reboot it with `sandbox up --init systemd --restart`")
	}
	return nil
}

func (d *desktop) dial(ctx context.Context, socket string) (*net.UnixConn, error) {
	if err := d.check(); err != nil {
		return nil, err
	}
	select {
	case <-d.settled:
	case <-ctx.Done():
	}
	for deadline := time.Now().Add(displayTimeout); ; time.Sleep(100 * time.Millisecond) {
		conn, err := dialSocket(socket)
		if err == nil {
			return conn, nil
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return nil, desktopHint(fmt.Errorf("the desktop is not running: %w", err))
		}
	}
}

func dialSocket(name string) (*net.UnixConn, error) {
	return net.DialUnix("unix", nil, &net.UnixAddr{Name: name})
}

func desktopHint(err error) error {
	return hint.With(err, "see why with `sandbox exec -- sudo journalctl -u 'desktop*'`, or reboot it with `sandbox down`")
}

func (d *desktop) use(ctx context.Context, use func(*x11.Display) error) error {
	conn, err := d.dial(ctx, displaySocket)
	if err != nil {
		return err
	}
	return x11.With(ctx, conn, use)
}

// untilHangUp returns a context that ends when the caller hangs up.
func untilHangUp(s *wire.Stream) context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		_, _, _ = s.Receive()
	}()
	return ctx
}

func (d *desktop) screenshot(s *wire.Stream, _ wire.None) (size wire.Point, err error) {
	var pixels []byte
	err = d.use(untilHangUp(s), func(display *x11.Display) (err error) {
		pixels, size, err = display.Capture()
		return err
	})
	if err != nil {
		return size, err
	}
	if _, err := s.Writer().Write(s2.Encode(nil, pixels)); err != nil {
		return size, err
	}
	return size, s.Send(wire.End, nil)
}

func (d *desktop) input(s *wire.Stream, gesture wire.Gesture) (wire.None, error) {
	heard := untilHangUp(s)
	d.hands.Lock()
	defer d.hands.Unlock()
	if heard.Err() != nil {
		return wire.None{}, heard.Err()
	}
	// After a hang-up, held keys must still be released, unless X itself is stuck.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	context.AfterFunc(heard, func() { time.AfterFunc(time.Minute, cancel) })
	return wire.None{}, d.use(ctx, func(display *x11.Display) error { return display.Make(heard, gesture) })
}

// watchStart waits until the desktop is drawn, or until nothing is working on that any more.
func (d *desktop) watchStart() {
	defer close(d.settled)
	if d.check() != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		defer cancel()
		const interval, stir = 10 * time.Second, 500 * time.Millisecond
		groups := []cgroup{initScope, cgroupRoot + "/system.slice/desktop-screen.service", cgroupRoot + "/system.slice/system-desktop.slice"}
		for before := time.Duration(0); ctx.Err() == nil && (cpuTime(groups)-before).Abs() > stir; time.Sleep(interval) {
			before = cpuTime(groups)
		}
	}()
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		if conn, err := dialSocket(displaySocket); err == nil && x11.With(ctx, conn, (*x11.Display).AwaitDrawn) == nil {
			return
		}
	}
	d.startErr = desktopHint(errors.New("the desktop has failed to start"))
}
