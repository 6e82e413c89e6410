package e2b

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"runtime"
	"time"

	"golang.org/x/time/rate"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
)

const headerTimeout = 10 * time.Second

// Serve answers until ctx ends, and calls ready once it does. The clients' sandboxes run on without it.
func Serve(ctx context.Context, m *sandbox.Manager, opts Options, ready func(Endpoint)) (err error) {
	m.NoProject, opts.Up.IsServed = true, true
	s := &server{
		Options: opts, m: m, life: context.WithoutCancel(ctx), rentals: map[string]*rental{},
		requests: rate.NewLimiter(requestRate, requestRate), starts: make(chan struct{}, 2*runtime.NumCPU()), pool: make(chan *rental),
	}
	if s.settings, err = m.Env.Resolve(opts.Up.Flags, config.File{}); err != nil {
		return err
	}
	if err := s.loadTemplates(ctx); err != nil {
		return err
	}
	dir := m.Home.Serve()
	if err := os.MkdirAll(dir.Rentals(), 0o700); err != nil {
		return err
	}
	lock, err := flock.Try(dir.Lock(), flock.Exclusive)
	if err != nil {
		return hint.With(fmt.Errorf("%s has a server already: %w", m.Home, err), "stop that one, or give this one another SANDBOX_HOME")
	}
	defer lock.Close()
	durable.RemoveUnfinished(string(dir))
	durable.RemoveUnfinished(dir.Rentals())
	listener, err := net.Listen("tcp", opts.Listen)
	if err != nil {
		return hint.With(errcode.PortInUse.Wrap(err), "give --listen another address")
	}
	defer listener.Close()
	if s.Endpoint, err = publish(m, listener.Addr().String(), opts.Domain); err != nil {
		return err
	}
	if err := s.loadRentals(); err != nil {
		return err
	}
	s.route()
	s.fillPool(ctx)
	web := &http.Server{Handler: s, ReadHeaderTimeout: headerTimeout, IdleTimeout: 10 * time.Minute, MaxHeaderBytes: 64 << 10, ErrorLog: silent}
	defer context.AfterFunc(ctx, func() { _ = web.Close() })()
	ready(s.Endpoint)
	err = web.Serve(sniff(listener, s.authority.ServerConfig("*."+opts.Domain)))
	if s.close(); errors.Is(err, http.ErrServerClosed) {
		err = nil
	}
	if opts.SuspendsOnExit {
		return errors.Join(err, s.suspendRunning())
	}
	return err
}

var silent = log.New(io.Discard, "", 0)

// sniffer takes both TLS and plain HTTP at one port, since some SDKs use both.
type sniffer struct {
	net.Listener
	conns  chan net.Conn
	closed chan struct{}
}

func sniff(listener net.Listener, secure *tls.Config) net.Listener {
	const handshakeRecord = 22
	s := sniffer{listener, make(chan net.Conn), make(chan struct{})}
	classify := func(raw net.Conn) {
		r := bufio.NewReader(raw)
		_ = raw.SetReadDeadline(time.Now().Add(headerTimeout))
		conn := net.Conn(peeked{raw, r})
		if first, _ := r.Peek(1); len(first) > 0 && first[0] == handshakeRecord {
			conn = tls.Server(conn, secure)
		}
		select {
		case s.conns <- conn:
		case <-s.closed:
			_ = raw.Close()
		}
	}
	go func() {
		defer close(s.closed)
		for {
			switch conn, err := listener.Accept(); {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				time.Sleep(100 * time.Millisecond) // until a descriptor is free
			default:
				go classify(conn)
			}
		}
	}()
	return s
}

func (s sniffer) Accept() (net.Conn, error) {
	select {
	case conn := <-s.conns:
		return conn, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

type peeked struct {
	net.Conn
	r *bufio.Reader
}

func (p peeked) Read(b []byte) (int, error) { return p.r.Read(b) }
