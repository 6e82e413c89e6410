// Package x11 captures and controls the guest's desktop, as a client of its X server.
package x11

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"

	"github.com/jezek/xgb"
	"github.com/jezek/xgb/xproto"

	"github.com/sandbox/sandbox/internal/wire"
)

// Display is a connection to the X server, for use by one goroutine. A method
// that has no error to return leaves a lost connection for the next to find.
type Display struct {
	ctx    context.Context
	conn   *xgb.Conn
	root   xproto.Window
	size   wire.Point
	atoms  map[string]xproto.Atom
	events chan xgb.Event
}

// With calls use with a connection that is cut when ctx ends.
func With(ctx context.Context, socket net.Conn, use func(*Display) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	conn, err := xgb.NewConnNet(socket)
	if err != nil {
		return fmt.Errorf("connect to the X server: %w", err)
	}
	screen := xproto.Setup(conn).DefaultScreen(conn)
	d := &Display{
		ctx: ctx, conn: conn, root: screen.Root, size: wire.Point{X: int(screen.WidthInPixels), Y: int(screen.HeightInPixels)},
		atoms: map[string]xproto.Atom{}, events: make(chan xgb.Event, 64),
	}
	go d.readEvents()
	return use(d)
}

// Quiet stops the library from logging that there is no cookie, at every connection.
func Quiet() { xgb.Logger = log.New(io.Discard, "", 0) }

// readEvents keeps only the answers that we ask for: a full queue would stop replies too.
func (d *Display) readEvents() {
	for {
		event, err := d.conn.WaitForEvent()
		switch event.(type) {
		case nil:
			if err == nil {
				return
			}
		case xproto.ClientMessageEvent, xproto.PropertyNotifyEvent:
			select {
			case d.events <- event:
			default:
			}
		}
	}
}

// Capture returns the pixels of the screen, and its size.
func (d *Display) Capture() ([]byte, wire.Point, error) {
	const allPlanes = 1<<32 - 1
	image, err := xproto.GetImage(d.conn, xproto.ImageFormatZPixmap, xproto.Drawable(d.root), 0, 0, uint16(d.size.X), uint16(d.size.Y), allPlanes).Reply()
	if err != nil {
		return nil, d.size, fmt.Errorf("read the screen: %w", err)
	}
	return image.Data, d.size, nil
}

func (d *Display) atom(name string) xproto.Atom {
	if d.atoms[name] == xproto.AtomNone {
		if reply, err := xproto.InternAtom(d.conn, false, uint16(len(name)), name).Reply(); err == nil {
			d.atoms[name] = reply.Atom
		}
	}
	return d.atoms[name]
}

// property returns a list of atoms or windows, which is empty if w has gone.
func (d *Display) property(w xproto.Window, name string) (values []uint32) {
	const most = 1024
	reply, err := xproto.GetProperty(d.conn, false, w, d.atom(name), xproto.GetPropertyTypeAny, 0, most).Reply()
	if err != nil {
		return nil
	}
	for rest := reply.Value; len(rest) >= 4; rest = rest[4:] {
		values = append(values, xgb.Get32(rest))
	}
	return values
}
