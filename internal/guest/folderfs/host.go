package folderfs

import (
	"sync"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/wire"
)

const (
	// reconnectTimeout is how long requests wait for the next session. The guest's clock does
	// not advance while it is suspended.
	reconnectTimeout = time.Minute
	// errLost is not a kernel errno. It means that the request must be sent again.
	errLost syscall.Errno = 1 << 16
)

// host carries requests over one session after another, so that a mount and its
// open files survive a suspend or a fork.
type host struct {
	closed chan struct{}
	close  func()

	mu      sync.Mutex
	current *session
}

func newHost() *host {
	h := &host{closed: make(chan struct{})}
	h.close = sync.OnceFunc(func() { close(h.closed) })
	return h
}

func (h *host) isClosed() bool {
	select {
	case <-h.closed:
		return true
	default:
		return false
	}
}

// attach makes s the current connection to the host, once prepare has used it.
func (h *host) attach(s *wire.Stream, prepare func(*session)) *session {
	next := &session{
		stream: &wire.FileStream{Stream: s}, waiting: make(chan *call, 2*workers),
		lost: make(chan struct{}), replaced: make(chan struct{}), abandoned: make(chan struct{}), changed: make(chan struct{}, 1),
	}
	next.stream.Changed = func() { signal(next.changed) }
	go next.receive()
	prepare(next)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.current != nil {
		close(h.current.replaced)
	}
	h.current = next
	return next
}

// do calls try, and calls it again on the next session whenever a session is lost. No change
// is applied twice, because init lets requests finish before the guest is saved.
func (h *host) do(try func(*session) (wire.FileReply, syscall.Errno)) (wire.FileReply, syscall.Errno) {
	for !h.isClosed() {
		h.mu.Lock()
		s := h.current
		h.mu.Unlock()
		if reply, errno := try(s); errno != errLost {
			return reply, errno
		}
		select {
		case <-s.replaced:
		case <-h.closed:
		case <-s.abandoned:
			return wire.FileReply{}, syscall.EIO
		}
	}
	return wire.FileReply{}, syscall.ENOTCONN
}

// ask is do for a request that needs no handle.
func (h *host) ask(r wire.FileRequest) (wire.FileReply, syscall.Errno) {
	return h.do(func(s *session) (wire.FileReply, syscall.Errno) { return s.ask(r, nil) })
}

// session is one call of wire.ShareFolder. Replies come in the order of requests.
type session struct {
	stream  *wire.FileStream
	sending sync.Mutex
	waiting chan *call

	lost, replaced chan struct{}
	abandoned      chan struct{} // reconnectTimeout after lost
	// changed holds a value when the host has changes to fetch.
	changed chan struct{}
}

// signal leaves a value in c, unless it has one.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

type call struct {
	into  []byte
	reply chan wire.FileReply
}

// ask returns the reply's Data in into, if that is given.
func (s *session) ask(r wire.FileRequest, into []byte) (wire.FileReply, syscall.Errno) {
	c := &call{into, make(chan wire.FileReply, 1)}
	s.sending.Lock()
	select {
	case s.waiting <- c:
		_ = s.stream.SendRequest(r) // receive notices a loss
	case <-s.lost:
	}
	s.sending.Unlock()
	select {
	case reply := <-c.reply:
		return reply, syscall.Errno(reply.Errno)
	case <-s.lost:
	}
	select {
	case reply := <-c.reply:
		return reply, syscall.Errno(reply.Errno)
	default:
		return wire.FileReply{}, errLost
	}
}

func (s *session) receive() {
	for {
		var c *call
		reply, err := s.stream.ReceiveReply(func() []byte {
			c = <-s.waiting
			return c.into
		})
		if err != nil {
			break
		}
		c.reply <- reply
	}
	s.stream.Abandon()
	close(s.lost)
	time.AfterFunc(reconnectTimeout, func() { close(s.abandoned) })
}
