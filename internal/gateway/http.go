package gateway

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"

	"github.com/sandbox/sandbox/internal/gateway/policy"
)

// serveHTTP serves one connection until it closes, over TLS if there is a config.
// It has no timeouts: a model may think for many minutes between two events.
func serveHTTP(conn net.Conn, config *tls.Config, handler http.Handler) {
	l := &loneListener{Conn: conn, next: make(chan net.Conn, 1)}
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

// loneListener is both a connection, and the listener that accepts only it.
type loneListener struct {
	net.Conn
	next   chan net.Conn
	hangUp func()
}

func (l *loneListener) Accept() (net.Conn, error) {
	if conn, ok := <-l.next; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l *loneListener) Addr() net.Addr { return l.LocalAddr() }

func (l *loneListener) Close() error {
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

// relay passes a flow's requests on to its server, and to no other.
type relay struct {
	*flow
	scheme    string
	first     chan *watched // the connection that was made before the guest's was accepted
	transport *http.Transport
	h2c       *http.Transport
}

// maxServerConnections bounds how many one HTTP/2 connection of the guest's can fan out to.
const maxServerConnections = 32

func (f *flow) newRelay(server *watched, scheme string) *relay {
	r := &relay{flow: f, scheme: scheme, first: make(chan *watched, 1)}
	r.first <- server
	r.transport = &http.Transport{
		Proxy: http.ProxyURL(f.forwarder()), DialContext: r.connect, TLSClientConfig: &tls.Config{RootCAs: f.Host.Roots},
		TLSHandshakeTimeout: dialTimeout, ForceAttemptHTTP2: true, DisableCompression: true,
		MaxConnsPerHost: maxServerConnections, MaxIdleConnsPerHost: maxServerConnections, MaxResponseHeaderBytes: maxHeader,
	}
	r.h2c = &http.Transport{DialContext: r.connect, DisableCompression: true, Protocols: new(http.Protocols)}
	r.h2c.Protocols.SetUnencryptedHTTP2(true)
	return r
}

// connect returns a connection that lasts no longer than the flow.
func (r *relay) connect(context.Context, string, string) (net.Conn, error) {
	select {
	case first := <-r.first:
		select {
		case <-first.spoke: // it has tired of waiting
		default:
			return first, nil
		}
	default:
	}
	conn, err := r.dial()
	if err != nil {
		return nil, err
	}
	return tiedConn{conn, context.AfterFunc(r.ctx, func() { _ = conn.Close() })}, nil
}

type tiedConn struct {
	net.Conn
	untie func() bool
}

func (c tiedConn) Close() error {
	c.untie()
	return c.Conn.Close()
}

func (r *relay) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	err := r.checkName("Host", (&url.URL{Host: request.Host}).Hostname())
	if request.Method == http.MethodConnect {
		err = policy.Denial{Reason: "a sandbox needs no proxy, and may not tunnel through one"}
	}
	if err != nil {
		w.Header().Set("Connection", "close")
		writeRefusal(w, r.refuse(err))
		return
	}
	var secrets exchange
	if r.scheme == "https" || r.target.Name == policy.HostName {
		secrets.secrets = r.access.Load().secretsFor(r.target)
	}
	proxy := httputil.ReverseProxy{
		Transport: r.transport, FlushInterval: -1, BufferPool: &buffers, ErrorLog: silent,
		Rewrite: func(p *httputil.ProxyRequest) {
			r.address(p)
			r.noteSecrets(secrets.fill(p.Out.Header))
		},
		ModifyResponse: secrets.mask,
		ErrorHandler: func(w http.ResponseWriter, request *http.Request, err error) {
			if request.Context().Err() == nil {
				writeRefusal(w, r.record(secrets.maskError(err)))
			}
		},
	}
	if request.ProtoMajor == 2 && r.scheme == "http" && r.forwarder() == nil {
		proxy.Transport = r.h2c
	}
	w.Header()["Content-Type"] = nil // or one is guessed
	_ = http.NewResponseController(w).EnableFullDuplex()
	proxy.ServeHTTP(w, request)
}

// address aims a request at the flow's server, and puts back what ReverseProxy
// takes out: a signature may cover it.
func (r *relay) address(p *httputil.ProxyRequest) {
	p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = r.scheme, r.target.String(), p.In.URL.RawQuery
	p.Out.URL.Opaque, p.Out.URL.User = "", nil
	if r.forwarder() != nil {
		p.Out.Host = r.target.Host() // which is where the proxy will go
	}
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values := p.In.Header[name]; values != nil {
			p.Out.Header[name] = values
		}
	}
}

// bufferPool has room for a whole packet of the guest's.
type bufferPool struct{ pool sync.Pool }

var buffers bufferPool

type buffer = [64 << 10]byte

func (p *bufferPool) Get() []byte {
	if b, ok := p.pool.Get().(*buffer); ok {
		return b[:]
	}
	return new(buffer)[:]
}

func (p *bufferPool) Put(b []byte) { p.pool.Put((*buffer)(b)) }
