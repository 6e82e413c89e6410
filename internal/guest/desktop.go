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
	displaySocket = "/tmp/.X11-unix/X0"
	vncSocket     = "/run/desktop/vnc.sock"
)

// displayPatience lets systemd restart an X server that has ended.
const displayPatience = 20 * time.Second

// desktop is the agent's part in a desktop.
type desktop struct {
	hasSystemd bool
	hands      sync.Mutex // two gestures at once would garble each other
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
	case !d.hasSystemd:
		return hint.With(errors.New("this sandbox's desktop needs systemd"), "reboot it with `sandbox up --init systemd --restart`")
	}
	return nil
}

func (d *desktop) dial(ctx context.Context, socket string) (*net.UnixConn, error) {
	if err := d.check(); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(displayPatience); ; time.Sleep(100 * time.Millisecond) {
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
		if err != nil && socket == displaySocket {
			// X listens there too, whatever a command has done to /tmp.
			conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: "@" + socket})
		}
		if err == nil {
			return conn, nil
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return nil, desktopHint(fmt.Errorf("the desktop is not running: %w", err))
		}
	}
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

// whileHeard returns a context that ends when the caller hangs up.
func whileHeard(s *wire.Stream) context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		_, _, _ = s.Receive()
	}()
	return ctx
}

func (d *desktop) screenshot(s *wire.Stream, _ wire.None) (size wire.Point, err error) {
	var pixels []byte
	err = d.use(whileHeard(s), func(display *x11.Display) (err error) {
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
	heard := whileHeard(s)
	d.hands.Lock()
	defer d.hands.Unlock()
	if heard.Err() != nil {
		return wire.None{}, heard.Err()
	}
	// After a hang-up there are keys to let go of, unless X itself is stuck.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	context.AfterFunc(heard, func() { time.AfterFunc(time.Minute, cancel) })
	return wire.None{}, d.use(ctx, func(display *x11.Display) error { return display.Make(heard, gesture) })
}

// awaitDrawn tries until ctx ends, since the X server may not have started yet.
func (d *desktop) awaitDrawn(ctx context.Context) {
	for d.check() == nil && ctx.Err() == nil && d.use(ctx, (*x11.Display).AwaitDrawn) != nil {
		time.Sleep(100 * time.Millisecond)
	}
}
