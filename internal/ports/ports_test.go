package ports

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/splice"
	"github.com/sandbox/sandbox/internal/unixsock"
	"github.com/sandbox/sandbox/internal/wire"
)

func port(text string) spec.Port { return expect.Must(spec.ParsePort(text)) }

func TestAPortIsOnTheLoopbackUnlessToldOtherwise(t *testing.T) {
	for text, want := range map[string]string{
		"80": "127.0.0.1:80:80", "8080:80": "127.0.0.1:8080:80", "0:80": "127.0.0.1:0:80", "localhost:1:2": "127.0.0.1:1:2",
		"0.0.0.0:1:2": "0.0.0.0:1:2", "[::1]:1:2": "[::1]:1:2",
	} {
		expect.Equal(t, port(text).String(), want)
	}
	for _, text := range []string{"", "0", ":80", "80:", "65536", "80/udp", "1-9", "0.0.0.0:80", "example.test:1:2", "::80"} {
		_, err := spec.ParsePort(text)
		expect.Error(t, err, "is not a port")
	}
}

// guest answers Connect with connections that serve takes.
func guest(t *testing.T, serve func(*net.TCPConn)) wire.Opener {
	dir := t.TempDir()
	server, calls := expect.Must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})), expect.Must(unixsock.Listen(dir+"/guest"))
	t.Cleanup(func() { _, _ = server.Close(), calls.Close() })
	services := wire.Mux{}
	wire.Connect.Handle(services, func(s *wire.Stream, _ uint16) (wire.None, error) {
		conn := expect.Must(net.DialTCP("tcp", nil, server.Addr().(*net.TCPAddr)))
		go serve(expect.Must(server.AcceptTCP()))
		return wire.None{}, s.Splice(conn)
	})
	go func() { _ = services.Serve(calls) }()
	return func(ctx context.Context) (net.Conn, error) { return unixsock.Dial(ctx, dir+"/guest") }
}

func publish(t *testing.T) *Publisher {
	p := &Publisher{}
	expect.OK(t, p.Set([]spec.Port{port("0:1")}))
	t.Cleanup(func() { expect.OK(t, p.Set(nil)) })
	return p
}

func dial(p *Publisher) *net.TCPConn {
	return expect.Must(net.DialTCP("tcp", nil, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(p.Open()[0].Host)}))
}

// echoAtEnd answers only after a half-close.
func echoAtEnd(conn *net.TCPConn) {
	defer conn.Close()
	all, _ := io.ReadAll(conn)
	_, _ = conn.Write(all)
}

func TestAConnectionWaitsThroughAHandOver(t *testing.T) {
	waker, next := publish(t), &Publisher{}
	connected, conn := expect.Must(waker.WaitForConnection()), dial(waker)
	defer conn.Close()
	<-connected

	path := filepath.Join(t.TempDir(), "bell")
	bell := expect.Must(unixsock.Listen(path))
	defer bell.Close()
	taking := expect.Must(unixsock.Dial(t.Context(), path))
	defer taking.Close()
	giving := expect.Must(bell.AcceptUnix())
	expect.OK(t, waker.Give(giving))
	expect.OK(t, giving.Close())
	expect.OK(t, next.Take(taking.(*net.UnixConn)))
	expect.OK(t, next.Set([]spec.Port{port("0:1")}))
	defer func() { expect.OK(t, next.Set(nil)) }()
	next.Serve(guest(t, echoAtEnd))

	data := expect.Noise(1, 5<<20)
	expect.Must(conn.Write(data))
	expect.OK(t, conn.CloseWrite())
	expect.Equal(t, bytes.Equal(expect.Must(io.ReadAll(conn)), data), true)
}

func TestEitherEndLearnsThatTheOtherBrokeOff(t *testing.T) {
	p, servers := publish(t), make(chan *net.TCPConn)
	p.Serve(guest(t, func(conn *net.TCPConn) { servers <- conn }))

	client := dial(p)
	expect.OK(t, splice.Reset(<-servers))
	_, err := io.ReadAll(client)
	expect.Error(t, err, "reset")

	client = dial(p)
	server := <-servers
	defer server.Close()
	expect.OK(t, client.Close())
	for err = nil; err == nil; {
		_, err = server.Write([]byte("an endless stream"))
	}
}

func TestAPortThatIsTakenChangesNothing(t *testing.T) {
	p, other := publish(t), publish(t)
	before := p.Open()
	for _, first := range []string{"0:1", "0:3", fmt.Sprint(before[0].Host, ":3")} {
		expect.Error(t, p.Set([]spec.Port{port(first), port("0:2"), port(fmt.Sprint(other.Open()[0].Host))}), "address already in use")
		expect.Equal(t, p.Open(), before)
	}
	expect.Error(t, p.Set(make([]spec.Port, spec.MaxPorts+1)), "the limit")
}

func TestAPortOfTheHostCanMoveToAnotherOfTheGuest(t *testing.T) {
	p := publish(t)
	moved := port(fmt.Sprint(p.Open()[0].Host, ":2"))
	expect.OK(t, p.Set([]spec.Port{moved}))
	expect.Equal(t, p.Open(), []Published{At(moved, moved.Host.Port())})
}

func TestANewerHandOverFreesItsPorts(t *testing.T) {
	waker, next := publish(t), &Publisher{}
	ours, theirs, err := unixsock.Pair()
	expect.OK(t, err)
	defer ours.Close()
	_, fds := waker.descriptors()
	expect.OK(t, unix.Sendmsg(int(theirs.Fd()), []byte(`{"version":2,"ports":["0:1"]}`), unix.UnixRights(fds...), nil, 0))
	same := port(fmt.Sprint(waker.Open()[0].Host))
	expect.OK(t, errors.Join(theirs.Close(), waker.Set(nil)))
	expect.Is(t, next.Take(ours.(*net.UnixConn)), durable.ErrNewer)
	expect.OK(t, errors.Join(next.Set([]spec.Port{same}), next.Set(nil)))
}
