package link

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// The marks that begin a greeting. They and its layout never change, so that
// any two releases can at least tell each other their versions.
const (
	hostMark  = "sandbox?"
	guestMark = "sandbox!"
)

// greeting is what each side sends to begin a connection, between its mark and a seal.
type greeting struct {
	Nonce    [8]byte // echoed, to tell the answer from stale bytes
	Version  uint32
	Epoch    [8]byte
	Received uint64
}

func (g greeting) appendTo(b []byte, mark string) []byte {
	b, _ = binary.Append(append(b, mark...), binary.BigEndian, g)
	return append(b, seal)
}

// readGreeting skips input up to mark, followed by nonce if there is one. It also
// skips a greeting that was cut, whose end is the zeros before the next.
func readGreeting(in *bufio.Reader, mark string, nonce []byte) (greeting, error) {
	var g greeting
	want := append([]byte(mark), nonce...)
	size := len(g.appendTo(nil, mark))
	for {
		if _, err := in.Peek(size); err != nil {
			return g, err
		}
		buffered, _ := in.Peek(in.Buffered())
		switch at := bytes.Index(buffered, want); {
		case at < 0:
			_, _ = in.Discard(len(buffered) - len(want) + 1)
		case at > 0 || buffered[size-1] != seal:
			_, _ = in.Discard(max(at, 1))
		default:
			_, err := binary.Decode(buffered[len(mark):], binary.BigEndian, &g)
			_, _ = in.Discard(size)
			return g, err
		}
	}
}

// VersionError reports a guest that speaks another version of the protocol.
type VersionError struct{ Host, Guest uint32 }

func (e VersionError) Error() string {
	return fmt.Sprintf("the guest speaks protocol %d, and this sandbox protocol %d", e.Guest, e.Host)
}

// Dial begins a new epoch as the host; ctx bounds only that. It calls dial
// again whenever a connection is lost, and the link ends when dial fails.
func Dial(ctx context.Context, version uint32, dial func(context.Context) (net.Conn, error)) (*Link, error) {
	l := newLink()
	d := dialer{link: l, dial: dial, hello: greeting{Version: version}}
	_, _ = rand.Read(d.hello.Epoch[:])
	life, end := context.WithCancel(context.Background())
	l.release = end
	l.reconnect = func(cause error) error {
		_ = d.conn.Close()
		if errors.Is(cause, errBadFrame) || errors.Is(cause, errBadCount) {
			return cause
		}
		return d.connect(life)
	}
	if err := d.connect(ctx); err != nil {
		end()
		return nil, err
	}
	return l, nil
}

type dialer struct {
	link  *Link
	dial  func(context.Context) (net.Conn, error)
	hello greeting
	conn  *conn
}

// connect tries again when a handshake is cut or unanswered, as happens around
// a snapshot. Its timeout grows, so that a slow guest gets through.
func (d *dialer) connect(ctx context.Context) error {
	for timeout := 2 * time.Second; ; timeout = min(2*timeout, time.Minute) {
		raw, err := d.dial(ctx)
		if err != nil {
			return err
		}
		d.conn = newConn(raw)
		answer, err := d.greet(ctx, timeout)
		if err == nil {
			if answer.Version != d.hello.Version {
				err = VersionError{Host: d.hello.Version, Guest: answer.Version}
			} else if err = d.link.attach(d.conn, nil, answer.Received); err == nil {
				return nil
			}
			_ = raw.Close()
			return err
		}
		_ = raw.Close()
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(timeout / 1000):
		}
	}
}

func (d *dialer) greet(ctx context.Context, timeout time.Duration) (greeting, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	c := d.conn
	keep := context.AfterFunc(ctx, func() { _ = c.Close() })

	_, _ = rand.Read(d.hello.Nonce[:])
	d.hello.Received = d.link.count()
	hello := d.hello.appendTo(make([]byte, maxFrame, maxFrame+64), hostMark)
	// The guest may have to get rid of stale bytes before it reads.
	written := make(chan error, 1)
	go func() {
		_, err := c.Write(hello)
		written <- err
	}()
	answer, err := readGreeting(c.in, guestMark, d.hello.Nonce[:])
	if err == nil {
		err = <-written
	}
	if !keep() {
		err = context.Cause(ctx)
	}
	return answer, err
}

// Listener is the guest's end.
type Listener struct {
	version uint32
	accept  func() (io.ReadWriteCloser, error)
	conn    *conn
	pending *greeting // from the host that ended the last epoch
}

// Listen returns a Listener that takes its connections from accept.
func Listen(version uint32, accept func() (io.ReadWriteCloser, error)) *Listener {
	return &Listener{version: version, accept: accept}
}

var errNewEpoch = errors.New("link: the host began a new epoch")

// Accept waits for a host to begin an epoch. Call it again only after Read has
// failed on the last link, as it does when another host takes over.
func (s *Listener) Accept() (*Link, error) {
	hello, err := s.next()
	if err != nil {
		return nil, err
	}
	l := newLink()
	l.release = func() {}
	l.reconnect = func(cause error) error {
		if !errors.Is(cause, errBadFrame) {
			s.hangUp()
		}
		again, err := s.next()
		if err != nil {
			return err
		}
		if again.Epoch != hello.Epoch {
			s.pending = &again
			// Let a write of this epoch finish before the next one answers.
			l.sending.Lock()
			defer l.sending.Unlock()
			return errNewEpoch
		}
		return s.answer(l, again)
	}
	// A host that resumes an epoch we do not know finds out from our count.
	hello.Received = 0
	return l, s.answer(l, hello)
}

func (s *Listener) answer(l *Link, hello greeting) error {
	answer := greeting{Nonce: hello.Nonce, Version: s.version, Epoch: hello.Epoch, Received: l.count()}
	return l.attach(s.conn, answer.appendTo(nil, guestMark), hello.Received)
}

func (s *Listener) next() (greeting, error) {
	if hello := s.pending; hello != nil {
		s.pending = nil
		return *hello, nil
	}
	for {
		if s.conn == nil {
			raw, err := s.accept()
			if err != nil {
				return greeting{}, err
			}
			s.conn = newConn(raw)
		}
		if hello, err := readGreeting(s.conn.in, hostMark, nil); err == nil {
			return hello, nil
		}
		s.hangUp()
	}
}

func (s *Listener) hangUp() {
	_ = s.conn.Close()
	s.conn = nil
}
