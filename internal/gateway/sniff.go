package gateway

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/policy"
)

const (
	// maxHeader bounds a ClientHello, and the head of a request or a reply.
	maxHeader = 128 << 10
	// firstLineTimeout is how long the rest of a first line is waited for.
	firstLineTimeout = 250 * time.Millisecond
)

// watched is a connection that signals when the other end first sends or closes, and whose input
// can be peeked at.
type watched struct {
	net.Conn
	spoke  chan struct{}
	unread []byte
	err    error // what follows unread
}

func watch(conn net.Conn) *watched {
	w := &watched{Conn: conn, spoke: make(chan struct{})}
	go func() {
		defer close(w.spoke)
		w.err = w.readMore()
	}()
	return w
}

func (w *watched) readMore() error {
	if len(w.unread) >= maxHeader {
		return errors.New("its opening is too long")
	}
	buffer := make([]byte, 4<<10)
	n, err := w.Conn.Read(buffer)
	w.unread = append(w.unread, buffer[:n]...)
	return err
}

func (w *watched) Read(p []byte) (int, error) {
	switch <-w.spoke; {
	case len(w.unread) > 0:
		n := copy(p, w.unread)
		w.unread = w.unread[n:]
		return n, nil
	case w.err != nil:
		return 0, w.err
	default:
		return w.Conn.Read(p)
	}
}

func (w *watched) CloseWrite() error {
	if conn, ok := w.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return nil
}

func (w *watched) SetLinger(seconds int) error {
	if conn, ok := w.Conn.(interface{ SetLinger(int) error }); ok {
		return conn.SetLinger(seconds)
	}
	return nil
}

// opening is how a guest began a connection. The zero value is a protocol that names no host.
type opening struct {
	http  bool
	hello *tls.ClientHelloInfo
	err   error
}

// isTLS takes any kind of record, since a server may skip an alert before the
// ClientHello. Off the web's ports, it also needs the version that TLS has.
func isTLS(start []byte, web bool) bool {
	const firstKind, lastKind, major = 20, 23, 3
	return len(start) > 0 && firstKind <= start[0] && start[0] <= lastKind && (web || len(start) == 1 || start[1] == major)
}

func sniff(guest *watched, web bool) opening {
	if <-guest.spoke; isTLS(guest.unread, web) {
		return readHello(guest)
	}
	_ = guest.SetReadDeadline(time.Now().Add(firstLineTimeout))
	defer func() { _ = guest.SetReadDeadline(time.Time{}) }()
	line := firstLine{web: web}
	for seen := 0; ; {
		line.scan(guest.unread[seen:])
		if seen = len(guest.unread); line.over || guest.err != nil || guest.readMore() != nil {
			return opening{http: line.http}
		}
	}
}

// readHello has crypto/tls parse the ClientHello, and stops it there.
func readHello(guest *watched) (o opening) {
	config := &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		o.hello = hello
		return nil, io.EOF
	}}
	if _ = tls.Server(&peekConn{watched: guest}, config).Handshake(); o.hello == nil {
		o.err = errors.New("its TLS greeting is malformed")
	}
	return o
}

// peekConn reads without consuming, and writes nothing.
type peekConn struct {
	*watched
	at int
}

func (l *peekConn) Read(p []byte) (int, error) {
	if l.at == len(l.unread) {
		if err := l.readMore(); l.at == len(l.unread) {
			return 0, err
		}
	}
	n := copy(p, l.unread[l.at:])
	l.at += n
	return n, nil
}

func (*peekConn) Write(p []byte) (int, error) { return len(p), nil }

// firstLine finds out whether a stream begins with what a server could take for an HTTP request.
type firstLine struct {
	// web also counts HTTP/0.9, which has no version and can still name a host.
	web bool

	begun, pastMethod, over, http bool
	last                          [len("HTTP/")]byte
}

func (l *firstLine) scan(data []byte) {
	for _, c := range data {
		isSpace := strings.IndexByte("\r\n\t\v\f ", c) >= 0
		isToken := ' ' < c && c <= '~' && strings.IndexByte(`"(),/:;<=>?@[\]{}`, c) < 0
		switch {
		case l.over:
			return
		case isSpace && !l.begun:
		case c == '\n' || c == 0 || !l.pastMethod && !isToken && !isSpace:
			l.over = true
		default:
			copy(l.last[:], l.last[1:])
			l.last[len(l.last)-1] = c
			l.http = bytes.EqualFold(l.last[:], []byte("HTTP/")) || l.web && bytes.EqualFold(l.last[:], []byte("http:"))
			l.begun, l.pastMethod, l.over = true, l.pastMethod || isSpace, l.http
		}
	}
}

var errLateHTTP = policy.Denial{Reason: "its HTTP request came too slowly for its Host to be checked"}

// screened is a connection that was taken for some other protocol than HTTP. It fails if that proves wrong.
type screened struct {
	*watched
	line firstLine
}

func (s *screened) Read(p []byte) (int, error) {
	n, err := s.watched.Read(p)
	if s.line.scan(p[:n]); s.line.http {
		return 0, errLateHTTP
	}
	return n, err
}
