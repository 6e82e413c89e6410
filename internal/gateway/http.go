package gateway

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"

	"github.com/sandbox/sandbox/internal/oneconn"
)

// serveHTTP serves one connection until it closes.
// It has no timeouts: a model may think for many minutes between two events.
func serveHTTP(conn net.Conn, handler http.Handler) { oneconn.Serve(conn, newServer(handler)) }

// serveHTTPS is serveHTTP over TLS. It returns the error of a failed handshake, with conn still open.
func serveHTTPS(conn net.Conn, config *tls.Config, handler http.Handler) error {
	return oneconn.ServeTLS(conn, config, newServer(handler))
}

func newServer(handler http.Handler) *http.Server {
	server := &http.Server{Handler: handler, MaxHeaderBytes: maxHeader, ErrorLog: silent, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	server.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: 100, MaxReadFrameSize: 16 << 10}
	return server
}

var silent = log.New(io.Discard, "", 0)

// closing ends the connection after one reply.
func closing(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		handler.ServeHTTP(w, r)
	})
}
