package gateway

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
)

// serveHTTP serves one connection until it closes, over TLS if there is a config.
// It has no timeouts: a model may think for many minutes between two events.
func serveHTTP(conn net.Conn, config *tls.Config, handler http.Handler) {
	l := &singleConnListener{Conn: conn, next: make(chan net.Conn, 1)}
	l.hangUp = sync.OnceFunc(func() { close(l.next) })
	if l.next <- l; config != nil {
		l.next <- tls.Server(<-l.next, config)
	}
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
