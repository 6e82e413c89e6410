package x11

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/jezek/xgb"
	"github.com/jezek/xgb/xproto"
)

const (
	// gestureTimeout is how long a busy program may hold up a gesture.
	gestureTimeout = 2 * time.Second
	// remapTimeout is longer, for when going on too soon would type the wrong letters.
	remapTimeout = 30 * time.Second
	// unansweredDelay is the wait for a program that does not answer pings.
	unansweredDelay = 200 * time.Millisecond
)

// settle waits until the window manager, and then the window with the focus,
// have dealt with all input so far. Programs take their events in order, so the
// answer to one more is the proof.
func (d *Display) settle(timeout time.Duration) {
	d.askManager(timeout)
	if w := d.activeWindow(); w != xproto.WindowNone {
		d.ping(w, timeout, func() bool { return d.activeWindow() != w })
	}
}

func (d *Display) activeWindow() xproto.Window {
	if active := d.property(d.root, "_NET_ACTIVE_WINDOW"); len(active) > 0 {
		return xproto.Window(active[0])
	}
	return xproto.WindowNone
}

// askManager asks how large a frame a new window would get.
func (d *Display) askManager(timeout time.Duration) {
	w, err := xproto.NewWindowId(d.conn)
	if err != nil {
		return
	}
	xproto.CreateWindow(d.conn, 0, w, d.root, 0, 0, 1, 1, 0, xproto.WindowClassInputOnly, 0, xproto.CwEventMask, []uint32{xproto.EventMaskPropertyChange})
	defer xproto.DestroyWindow(d.conn, w)
	d.send(d.root, xproto.EventMaskSubstructureRedirect, w, "_NET_REQUEST_FRAME_EXTENTS")
	d.await(timeout, d.hasNoManager, func(event xgb.Event) bool {
		changed, ok := event.(xproto.PropertyNotifyEvent)
		return ok && changed.Window == w
	})
}

func (d *Display) hasNoManager() bool {
	root, err := xproto.GetWindowAttributes(d.conn, d.root).Reply()
	return err != nil || root.AllEventMasks&xproto.EventMaskSubstructureRedirect == 0
}

func (d *Display) ping(w xproto.Window, timeout time.Duration, isMoot func() bool) {
	ping, stamp := uint32(d.atom("_NET_WM_PING")), uint32(time.Now().UnixMicro())
	if !slices.Contains(d.property(w, "WM_PROTOCOLS"), ping) {
		time.Sleep(unansweredDelay)
		return
	}
	xproto.ChangeWindowAttributes(d.conn, d.root, xproto.CwEventMask, []uint32{xproto.EventMaskSubstructureNotify})
	d.send(w, xproto.EventMaskNoEvent, w, "WM_PROTOCOLS", ping, stamp, uint32(w))
	d.await(timeout, isMoot, func(event xgb.Event) bool {
		pong, ok := event.(xproto.ClientMessageEvent)
		return ok && pong.Data.Data32[0] == ping && pong.Data.Data32[1] == stamp
	})
}

func (d *Display) send(to xproto.Window, mask uint32, about xproto.Window, kind string, data ...uint32) {
	var words [5]uint32
	copy(words[:], data)
	message := xproto.ClientMessageEvent{Format: 32, Window: about, Type: d.atom(kind), Data: xproto.ClientMessageDataUnionData32New(words[:])}
	xproto.SendEvent(d.conn, false, to, mask, string(message.Bytes()))
}

func (d *Display) await(timeout time.Duration, isMoot func() bool, isAnswer func(xgb.Event) bool) {
	for expired := time.After(timeout); ; {
		select {
		case event := <-d.events:
			if isAnswer(event) {
				return
			}
		case <-time.After(unansweredDelay):
			if isMoot() {
				return
			}
		case <-expired:
			return
		case <-d.ctx.Done():
			return
		}
	}
}

// AwaitDrawn waits until there is a panel and a background, and both have finished painting.
func (d *Display) AwaitDrawn() error {
	var before []byte
	for ; d.ctx.Err() == nil; time.Sleep(unansweredDelay) {
		panel, background := d.findWindow("_NET_WM_WINDOW_TYPE_DOCK"), d.findWindow("_NET_WM_WINDOW_TYPE_DESKTOP")
		if panel == xproto.WindowNone || background == xproto.WindowNone {
			if _, err := xproto.GetInputFocus(d.conn).Reply(); err != nil {
				return err
			}
			continue
		}
		for _, w := range []xproto.Window{panel, background} {
			d.ping(w, remapTimeout, func() bool { return !slices.Contains(d.property(d.root, "_NET_CLIENT_LIST"), uint32(w)) })
		}
		// A program of the user's may be drawing already, so only the panel has to hold still.
		pixels, size, err := d.Capture()
		if err != nil {
			return err
		}
		const panelHeight = 24
		if pixels = pixels[:min(len(pixels), 4*size.X*panelHeight)]; bytes.Equal(pixels, before) {
			return nil
		}
		before = pixels
	}
	return context.Cause(d.ctx)
}

func (d *Display) findWindow(kind string) xproto.Window {
	for _, w := range d.property(d.root, "_NET_CLIENT_LIST") {
		if slices.Contains(d.property(xproto.Window(w), "_NET_WM_WINDOW_TYPE"), uint32(d.atom(kind))) {
			return xproto.Window(w)
		}
	}
	return xproto.WindowNone
}
