package desktop

import (
	"encoding/binary"
	"errors"
	"io"
)

// viewOnlyFilter passes on only those messages of a VNC client that ask for the picture, since
// anyone with the link could turn off the page's own view-only switch. The protocol is RFC 6143,
// with the extensions that noVNC uses.
type viewOnlyFilter struct {
	from           io.Reader
	handshakeSteps int // how many have been read
	unread         []byte
	err            error
}

var errUnknownMessage = errors.New("a view-only client sent an unknown message")

// message describes one type of client message.
type message struct {
	harmless bool
	size     int
	// more, if set, returns how many bytes follow the first size bytes.
	more func(head []byte) int
}

var messages = map[byte]message{
	0:   {harmless: true, size: 20},                                                                             // pixel format
	2:   {harmless: true, size: 4, more: func(h []byte) int { return 4 * int(binary.BigEndian.Uint16(h[2:])) }}, // encodings
	3:   {harmless: true, size: 10},                                                                             // update request
	150: {harmless: true, size: 10},                                                                             // continuous updates
	248: {harmless: true, size: 9, more: func(h []byte) int { return int(h[8]) }},                               // fence
	4:   {size: 8},                                                                                              // key
	5:   {size: 6, more: func(h []byte) int { return int(h[1] >> 7) }},                                          // pointer
	6: {size: 8, more: func(h []byte) int { // clipboard, whose extended form has a negative size
		size := int(int32(binary.BigEndian.Uint32(h[4:])))
		return max(size, -size)
	}},
	251: {size: 8, more: func(h []byte) int { return 16 * int(h[6]) }}, // screen size
	255: {size: 12},                                                    // key, by scancode
}

func (w *viewOnlyFilter) Read(p []byte) (int, error) {
	for len(w.unread) == 0 && w.err == nil {
		if w.unread, w.err = w.next(); w.err != nil {
			w.unread = nil
		}
	}
	if len(w.unread) == 0 {
		return 0, w.err
	}
	n := copy(p, w.unread)
	w.unread = w.unread[n:]
	return n, nil
}

// handshake is a client's version, its choice of no password, and its consent to share the screen.
var handshake = []string{"RFB 003.008\n", "\x01", "\x01"}

func (w *viewOnlyFilter) next() ([]byte, error) {
	if w.handshakeSteps < len(handshake) {
		step := handshake[w.handshakeSteps]
		w.handshakeSteps++
		_, err := w.take(nil, len(step))
		return []byte(step), err
	}
	data, err := w.take(nil, 1)
	if err != nil {
		return nil, err
	}
	kind, ok := messages[data[0]]
	if !ok {
		return nil, errUnknownMessage
	}
	if data, err = w.take(data, kind.size-1); err != nil {
		return nil, err
	}
	more := 0
	if kind.more != nil {
		more = kind.more(data)
	}
	if kind.harmless {
		return w.take(data, more)
	}
	const maxClipboardCaps = 68
	if more > maxClipboardCaps {
		_, err = io.CopyN(io.Discard, w.from, int64(more))
		return nil, err
	}
	if data, err = w.take(data, more); isClipboardCaps(data) {
		return data, err
	}
	return nil, err
}

// isClipboardCaps reports whether m is the capabilities message in which noVNC asks not to be sent
// the clipboard unrequested. In view-only mode, noVNC fails on receiving a clipboard.
func isClipboardCaps(m []byte) bool { return m[0] == 6 && len(m) >= 12 && m[4] == 0xff && m[8]&1 != 0 }

func (w *viewOnlyFilter) take(data []byte, n int) ([]byte, error) {
	data = append(data, make([]byte, n)...)
	_, err := io.ReadFull(w.from, data[len(data)-n:])
	return data, err
}
