// Package link keeps one byte stream between host and guest alive across any
// number of connections.
//
// A snapshot cuts every vsock connection, and a multiplexer cannot survive
// that. So each side counts the frames it has received, keeps the ones it has
// sent until they are acknowledged, and sends them again after a handshake.
//
// A frame is
//
//	kind (1) | payload length (4) | frames received (8) | payload | seal (1)
//
// A serial port has no connections, so the guest may be in the middle of a
// frame when a new handshake begins. The host therefore sends a frame's worth
// of zeros first: no kind or seal is zero, so the guest drops the broken frame
// and looks for the greeting.
package link

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"sync"

	"github.com/sandbox/sandbox/internal/nonblock"
)

const (
	kindData = 'D'
	kindAck  = 'A'
	seal     = '.'

	headerSize = 13
	maxFrame   = 64 << 10
	maxPayload = maxFrame - headerSize - 1

	// window bounds the unacknowledged bytes that a sender keeps for replay.
	window = 2 << 20
	// ackAfter is how much may arrive before it gets an acknowledgement of its own. Usually a
	// frame that goes the other way has carried one by then.
	ackAfter = window / 2
	// maxBatch is how many frames are written together: enough for 256 KiB and their headers. A
	// handshake may have to wait for that many.
	maxBatch = 5
)

var (
	errBadFrame = errors.New("link: malformed frame")
	errBadCount = errors.New("link: the peer acknowledged frames that were never sent")
)

// conn is one connection with the bytes already read from it.
type conn struct {
	io.Writer
	io.Closer
	in *bufio.Reader
}

func newConn(c io.ReadWriteCloser) *conn {
	direct := nonblock.Socket(c)
	return &conn{direct, c, bufio.NewReaderSize(direct, 4*maxFrame)}
}

// writeFrames writes the frames together if the connection can. The VMM then gets full packets,
// wherever the frames end.
func (c *conn) writeFrames(frames [][]byte) (err error) {
	if w, ok := c.Writer.(interface{ WriteParts([][]byte) (int, error) }); ok {
		_, err = w.WriteParts(slices.Clone(frames))
		return err
	}
	for i := 0; i < len(frames) && err == nil; i++ {
		_, err = c.Write(frames[i])
	}
	return err
}

// Link is one epoch of the stream. Someone must keep calling Read, which also
// takes in acknowledgements and replaces a lost connection.
type Link struct {
	// reconnect attaches a new connection in place of one that failed with cause.
	reconnect func(cause error) error
	release   func()

	unread []byte // the rest of the current payload; owned by Read

	// sending is held across writes to the connection, and taken before mu.
	sending sync.Mutex
	queue   [][]byte // frames numbered from dropped, kept for replay
	dropped uint64
	queued  int      // bytes in queue
	spare   [][]byte // full-sized buffers to use again

	mu       sync.Mutex
	room     sync.Cond // signalled when acked or closed changes
	conn     *conn     // nil between connections
	sent     uint64    // frames written, or being written, to a connection
	acked    uint64    // frames that the peer has
	received uint64
	owed     int // bytes received that the peer has not been told about
	closed   bool
}

func newLink() *Link {
	l := &Link{}
	l.room.L = &l.mu
	return l
}

// Read implements io.Reader. Calls must not overlap.
func (l *Link) Read(p []byte) (int, error) {
	for len(l.unread) == 0 {
		l.mu.Lock()
		c, closed := l.conn, l.closed
		l.mu.Unlock()
		if closed {
			return 0, net.ErrClosed
		}
		cause := l.readFrame(c)
		if cause == nil {
			continue
		}
		l.mu.Lock()
		l.conn = nil
		l.mu.Unlock()
		if err := l.reconnect(cause); err != nil {
			_ = l.Close()
			return 0, err
		}
	}
	n := copy(p, l.unread)
	l.unread = l.unread[n:]
	return n, nil
}

// readFrame consumes nothing of a frame until its whole length has arrived.
func (l *Link) readFrame(c *conn) error {
	header, err := c.in.Peek(headerSize)
	if err != nil {
		return err
	}
	kind, size, acked := header[0], binary.BigEndian.Uint32(header[1:]), binary.BigEndian.Uint64(header[5:])
	if valid := kind == kindData && size <= maxPayload || kind == kindAck && size == 0; !valid {
		return errBadFrame
	}
	frame, err := c.in.Peek(headerSize + int(size) + 1)
	if err != nil {
		return err
	}
	// A broken frame goes too, lest its payload be taken for a greeting.
	_, _ = c.in.Discard(len(frame))
	if frame[len(frame)-1] != seal {
		return errBadFrame
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if acked > l.sent {
		return errBadCount
	}
	if acked > l.acked {
		l.acked = acked
		l.room.Broadcast()
	}
	if kind == kindData {
		l.unread = frame[headerSize : len(frame)-1]
		l.received++
		// Writing here could deadlock against a peer that does the same.
		if l.owed < ackAfter && l.owed+len(frame) >= ackAfter {
			go l.acknowledge()
		}
		l.owed += len(frame)
	}
	return nil
}

// Write implements io.Writer. Calls must not overlap.
func (l *Link) Write(p []byte) (int, error) {
	if err := l.WriteBoth(nil, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// WriteBoth writes a short head and then body, sparing the head a frame of its own.
func (l *Link) WriteBoth(head, body []byte) error {
	for len(head)+len(body) > 0 {
		if err := l.waitForRoom(); err != nil {
			return err
		}
		l.sending.Lock()
		for len(head)+len(body) > 0 && l.queued < window {
			n := min(len(body), maxPayload-len(head))
			l.enqueue(head, body[:n])
			head, body = nil, body[n:]
		}
		l.flush()
		l.sending.Unlock()
	}
	return nil
}

// Close ends the epoch.
func (l *Link) Close() error {
	l.mu.Lock()
	l.closed = true
	c := l.conn
	l.room.Broadcast()
	l.mu.Unlock()
	l.release()
	if c != nil {
		return c.Close()
	}
	return nil
}

// count returns how many frames have arrived, for a handshake.
func (l *Link) count() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.received
}

// attach carries on over c, whose other end has received so many frames.
// It writes greeting first.
func (l *Link) attach(c *conn, greeting []byte, received uint64) error {
	l.sending.Lock()
	defer l.sending.Unlock()
	if len(greeting) > 0 {
		// A failure shows when c is read.
		_, _ = c.Write(greeting)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.closed:
		return net.ErrClosed
	case received < l.acked || received > l.sent:
		return errBadCount
	}
	l.conn, l.sent, l.acked, l.owed = c, received, received, 0
	l.room.Broadcast()
	go func() {
		l.sending.Lock()
		defer l.sending.Unlock()
		l.flush()
	}()
	return nil
}
