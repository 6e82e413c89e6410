package folderfs

import (
	"context"
	"net"
	"syscall"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/wire"
)

// connect begins a session, and returns the host's end and the way to cut it.
func connect(t *testing.T, h *host) (*wire.FileStream, func() error) {
	ours, theirs := net.Pipe()
	t.Cleanup(func() { _ = ours.Close() })
	attached, streams := make(chan struct{}), make(chan *wire.Stream)
	services := wire.Mux{}
	wire.ShareFolder.Handle(services, func(s *wire.Stream, _ wire.Folder) (wire.None, error) {
		session := h.attach(s, func(*session) {})
		close(attached)
		<-session.lost
		return wire.None{}, nil
	})
	go services.Answer(theirs)
	go func() {
		open := func(context.Context) (net.Conn, error) { return ours, nil }
		_, _ = wire.ShareFolder.Converse(t.Context(), open, wire.Folder{}, func(s *wire.Stream) (wire.None, error) {
			streams <- s
			<-t.Context().Done()
			return wire.None{}, nil
		})
	}()
	<-attached
	return &wire.FileStream{Stream: <-streams}, ours.Close
}

func askLater(h *host, path string) <-chan syscall.Errno {
	outcome := make(chan syscall.Errno, 1)
	go func() {
		_, errno := h.ask(wire.FileRequest{Path: path})
		outcome <- errno
	}()
	return outcome
}

func TestARequestOutlivesItsSession(t *testing.T) {
	h := newHost()
	first, cut := connect(t, h)
	answered := askLater(h, "answered")
	expect.Must(first.ReceiveRequest())
	pending := askLater(h, "pending")
	expect.Must(first.ReceiveRequest())
	expect.OK(t, first.SendReply(wire.FileReply{FileResult: wire.FileResult{Errno: uint32(syscall.EEXIST)}}))
	expect.OK(t, cut())
	expect.Equal(t, <-answered, syscall.EEXIST)

	second, _ := connect(t, h)
	expect.Equal(t, expect.Must(second.ReceiveRequest()).Path, "pending")
	expect.OK(t, second.SendReply(wire.FileReply{}))
	expect.Equal(t, <-pending, 0)
}

func TestUnmountingEndsTheWait(t *testing.T) {
	h := newHost()
	stream, cut := connect(t, h)
	pending := askLater(h, "pending")
	expect.Must(stream.ReceiveRequest())
	expect.OK(t, cut())
	h.close()
	expect.Equal(t, <-pending, syscall.ENOTCONN)
}
