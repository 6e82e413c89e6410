// Package oneconn serves HTTP on a connection that no listener has accepted.
package oneconn

import (
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// Serve returns once conn has been closed.
func Serve(conn net.Conn, server *http.Server) {
	l := newListener(conn)
	l.next <- l
	_ = server.Serve(l)
}

// ServeTLS is Serve over TLS. It returns the error of a failed handshake, with conn still open.
func ServeTLS(conn net.Conn, config *tls.Config, server *http.Server) error {
	l := newListener(conn)
	secure := tls.Server(l, config)
	if err := secure.Handshake(); err != nil {
		return err
	}
	l.next <- secure
	_ = server.Serve(l)
	return nil
}

// listener is both a connection, and the listener that accepts only it.
type listener struct {
	net.Conn
	next   chan net.Conn
	hangUp func()
}

func newListener(conn net.Conn) *listener {
	l := &listener{Conn: conn, next: make(chan net.Conn, 1)}
	l.hangUp = sync.OnceFunc(func() { close(l.next) })
	return l
}

func (l *listener) Accept() (net.Conn, error) {
	if conn, ok := <-l.next; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l *listener) Addr() net.Addr { return l.LocalAddr() }

func (l *listener) Close() error {
	defer l.hangUp()
	return l.Conn.Close()
}
