package x11

import (
	"context"
	"fmt"
	"time"

	"github.com/jezek/xgb/xproto"
	"github.com/jezek/xgb/xtest"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/wire"
)

// Make performs a gesture. If stop ends first, it leaves no key pressed.
func (d *Display) Make(stop context.Context, g wire.Gesture) error {
	for _, p := range []*wire.Point{g.At, g.To} {
		if p != nil && (p.X < 0 || p.Y < 0 || p.X >= d.size.X || p.Y >= d.size.Y) {
			err := fmt.Errorf("%d %d is off the screen, which is %d by %d pixels", p.X, p.Y, d.size.X, d.size.Y)
			return hint.With(err, "count from 0 0, the top left of a screenshot")
		}
	}
	if err := xtest.Init(d.conn); err != nil {
		return err
	}
	keys, err := d.keyboard()
	if err != nil {
		return err
	}
	if len(g.Chords) > 0 {
		err = keys.play(stop, g.Chords)
	} else if _, err = keys.lend([][]wire.Keysym{g.Hold}); err == nil {
		keys.hold(g.Hold, func() { d.point(g) })
	}
	keys.catchUp()
	keys.bind(nil)
	if _, lost := xproto.GetInputFocus(d.conn).Reply(); lost != nil {
		return fmt.Errorf("the X server has gone: %w", lost)
	}
	return err
}

func (d *Display) point(g wire.Gesture) {
	if g.At != nil {
		d.move(*g.At)
	}
	for range g.Clicks {
		d.fake(xproto.ButtonPress, byte(g.Button))
		// The window manager misses a double click that takes no time. The server does the waiting.
		const milliseconds = 25
		xtest.FakeInput(d.conn, xproto.ButtonRelease, byte(g.Button), milliseconds, xproto.WindowNone, 0, 0, 0)
	}
	if g.At == nil || g.To == nil {
		return
	}
	// A program knows a drag from a click by motion, and a drop needs some over its target.
	const steps = 8
	d.fake(xproto.ButtonPress, byte(g.Button))
	for i := range steps + 1 {
		d.move(wire.Point{X: g.At.X + (g.To.X-g.At.X)*i/steps, Y: g.At.Y + (g.To.Y-g.At.Y)*i/steps})
		d.settle(gestureTimeout)
		time.Sleep(20 * time.Millisecond)
	}
	d.fake(xproto.ButtonRelease, byte(g.Button))
}

func (d *Display) move(to wire.Point) {
	xtest.FakeInput(d.conn, xproto.MotionNotify, 0, xproto.TimeCurrentTime, d.root, int16(to.X), int16(to.Y), 0)
}

func (d *Display) fake(event, detail byte) {
	xtest.FakeInput(d.conn, event, detail, xproto.TimeCurrentTime, xproto.WindowNone, 0, 0, 0)
}
