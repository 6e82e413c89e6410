// Package wire is the protocol between host and guest.
//
// A Session multiplexes streams over one link. Each stream is a call to a named
// Service: a request, any number of frames both ways, then a reply or a
// failure. The command line speaks the same calls to the supervisor, which
// answers its own and relays the guest's.
package wire

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"sync/atomic"

	"github.com/hashicorp/yamux"

	"github.com/sandbox/sandbox/internal/wire/link"
)

const (
	// Version changes whenever two releases could misread each other's calls.
	Version = 2

	// Port is the vsock port on which the guest listens. It also knocks at the
	// host's port of this number once it does.
	Port = 2024

	// MaxStreams and streamWindow bound what a guest can make the host buffer.
	MaxStreams   = 512
	streamWindow = 1 << 20
)

// Session is one epoch of the conversation between a host and its guest.
type Session struct {
	mux  *yamux.Session
	conn *muxConn
}

// Dial begins a session as the host. See link.Dial.
func Dial(ctx context.Context, dial func(context.Context) (net.Conn, error)) (*Session, error) {
	l, err := link.Dial(ctx, Version, dial)
	if err != nil {
		return nil, err
	}
	conn := &muxConn{link: l}
	mux, err := yamux.Client(conn, muxConfig())
	return &Session{mux, conn}, err
}

// Serve answers one host after another as the guest, until accept fails.
func Serve(accept func() (io.ReadWriteCloser, error), services Mux) error {
	listener := link.Listen(Version, accept)
	for {
		l, err := listener.Accept()
		if err != nil {
			return err
		}
		mux, err := yamux.Server(&muxConn{link: l}, muxConfig())
		if err != nil {
			return err
		}
		// The last session's calls may take a while to end, and need not hold up the next.
		go func() { _ = services.Serve(mux) }()
		<-mux.CloseChan()
		_ = mux.Close()
	}
}

// IsCut reports whether the session of a guest's stream has ended, as it has after a resume. Its caller has then not hung up.
func (s *Stream) IsCut() bool {
	stream, ok := s.conn.(*yamux.Stream)
	return ok && stream.Session().IsClosed()
}

// muxConfig turns off every timer, since a guest may be paused for any time.
func muxConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	config.AcceptBacklog = 32
	config.EnableKeepAlive = false
	config.ConnectionWriteTimeout = math.MaxInt64
	config.StreamOpenTimeout, config.StreamCloseTimeout = 0, 0
	config.MaxStreamWindowSize = streamWindow
	config.LogOutput = io.Discard
	return config
}

// Open returns a new stream to the guest. It is an Opener.
func (s *Session) Open(ctx context.Context) (net.Conn, error) {
	if s.mux.NumStreams() >= MaxStreams {
		return nil, fmt.Errorf("the sandbox already serves %d commands and connections, which is the limit", MaxStreams)
	}
	opened := make(chan *yamux.Stream)
	go func() {
		stream, _ := s.mux.OpenStream()
		select {
		case opened <- stream:
		case <-ctx.Done():
			if stream != nil {
				_ = stream.Close()
			}
		}
	}()
	select {
	case stream := <-opened:
		if stream == nil {
			return nil, ErrLost
		}
		return stream, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Frames counts the frames that have arrived, on any stream.
func (s *Session) Frames() uint64 { return s.conn.frames.Load() }

// Done is closed when the session has ended.
func (s *Session) Done() <-chan struct{} { return s.mux.CloseChan() }

// Close ends the session and its streams.
func (s *Session) Close() error { return s.mux.Close() }

// What muxConn needs to know of yamux's published framing.
const (
	muxHeaderSize = 12
	muxTypeData   = 0
	muxTypePing   = 2
)

// muxConn fits yamux to a link. It sends a header together with its body, which
// halves the trips through the VMM, and it refuses pings: we send none, and
// yamux would spend a goroutine on each of a guest's.
type muxConn struct {
	link *link.Link

	held []byte // a header whose body is the next write

	header [muxHeaderSize]byte
	unread []byte // of header
	body   int    // bytes before the next header
	frames atomic.Uint64
}

func muxBodySize(header []byte) int {
	if header[1] != muxTypeData {
		return 0
	}
	return int(binary.BigEndian.Uint32(header[8:]))
}

func (c *muxConn) Write(p []byte) (int, error) {
	if len(c.held) == 0 && muxBodySize(p) > 0 {
		c.held = append(c.held, p...)
		return len(p), nil
	}
	err := c.link.WriteBoth(c.held, p)
	c.held = c.held[:0]
	return len(p), err
}

func (c *muxConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 && c.body == 0 {
		if _, err := io.ReadFull(c.link, c.header[:]); err != nil {
			return 0, err
		}
		if c.header[1] == muxTypePing {
			return 0, errors.New("wire: unexpected ping")
		}
		c.frames.Add(1)
		c.unread, c.body = c.header[:], muxBodySize(c.header[:])
	}
	if len(c.unread) > 0 {
		n := copy(p, c.unread)
		c.unread = c.unread[n:]
		return n, nil
	}
	n, err := c.link.Read(p[:min(len(p), c.body)])
	c.body -= n
	return n, err
}

func (c *muxConn) Close() error { return c.link.Close() }
