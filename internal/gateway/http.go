package gateway

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
)

// serveHTTP serves one connection until it closes.
// It has no timeouts: a model may think for many minutes between two events.
func serveHTTP(conn net.Conn, handler http.Handler) {
	l := newSingleConnListener(conn)
	l.serve(l, handler)
}

// serveHTTPS is serveHTTP over TLS. It returns the error of a failed handshake, with conn still open.
func serveHTTPS(conn net.Conn, config *tls.Config, handler http.Handler) error {
	l := newSingleConnListener(conn)
	secure := tls.Server(l, config)
	if err := secure.Handshake(); err != nil {
		return err
	}
	l.serve(secure, handler)
	return nil
}

func newSingleConnListener(conn net.Conn) *singleConnListener {
	l := &singleConnListener{Conn: conn, next: make(chan net.Conn, 1)}
	l.hangUp = sync.OnceFunc(func() { close(l.next) })
	return l
}

// serve serves conn, which is l or wraps it.
func (l *singleConnListener) serve(conn net.Conn, handler http.Handler) {
	l.next <- conn
	server := http.Server{Handler: handler, MaxHeaderBytes: maxHeader, ErrorLog: silent, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	server.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: 100, MaxReadFrameSize: 16 << 10}
	_ = server.Serve(l)
}

var silent = log.New(io.Discard, "", 0)

// singleConnListener is both a connection, and the listener that accepts only it.
type singleConnListener struct {
	net.Conn
	next   chan net.Conn
	hangUp func()
}

func (l *singleConnListener) Accept() (net.Conn, error) {
	if conn, ok := <-l.next; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l *singleConnListener) Addr() net.Addr { return l.LocalAddr() }

func (l *singleConnListener) Close() error {
	defer l.hangUp()
	return l.Conn.Close()
}

// closing ends the connection after one reply.
func closing(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		handler.ServeHTTP(w, r)
	})
}
