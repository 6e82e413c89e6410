package gateway

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/policy"
)

// relay passes a flow's requests on to its server, and to no other.
type relay struct {
	*flow
	scheme       string
	isUnverified bool
	first        chan *watched // the connection that was made before the guest's was accepted
	transport    *http.Transport
	h2c          *http.Transport
}

// newRelay takes a connection to the server, or nil.
func (f *flow) newRelay(server *watched, scheme string) *relay {
	r := &relay{flow: f, scheme: scheme, first: make(chan *watched, 1)}
	if server != nil {
		r.first <- server
	}
	// The guest's pip was to skip the check, and now leaves it to the gateway.
	access := f.access.Load()
	r.isUnverified = access.Mirrors.At(scheme, f.target).IsUnverified() && !access.hasSecretsFor(f.target)
	r.transport = &http.Transport{
		Proxy: http.ProxyURL(f.forwarder()), DialContext: r.connect, TLSClientConfig: &tls.Config{RootCAs: f.Host.Roots, InsecureSkipVerify: r.isUnverified},
		TLSHandshakeTimeout: dialTimeout, ForceAttemptHTTP2: true, DisableCompression: true,
		MaxResponseHeaderBytes: maxHeader, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 20},
	}
	r.h2c = &http.Transport{DialContext: r.connect, DisableCompression: true, HTTP2: r.transport.HTTP2, Protocols: new(http.Protocols)}
	r.h2c.Protocols.SetUnencryptedHTTP2(true)
	return r
}

// connect returns a connection that lasts no longer than the flow.
func (r *relay) connect(context.Context, string, string) (net.Conn, error) {
	select {
	case first := <-r.first:
		select {
		case <-first.spoke: // the server has closed it, or sent a timeout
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
	var secrets exchange
	if proxy := r.forwarder(); proxy != nil && proxy.User != nil {
		if secrets.proxyLogin = basicLogin(proxy.User); request.Method == http.MethodTrace {
			err = policy.Denial{Reason: "TRACE would show the password of the host's proxy"}
		}
	}
	access := r.access.Load()
	packages := access.Mirrors.At(r.scheme, r.target)
	isDownload := isDownload(request, packages)
	isReadOnly := isDownload && (r.isReadOnly() || len(access.registriesAt(r.target)) > 0)
	if err == nil && !isDownload {
		err = r.claimWrite()
	}
	defer r.requests.Add(-1)
	if r.requests.Add(1) > MaxConnections {
		err = errTooMany
	}
	if err != nil {
		w.Header().Set("Connection", "close")
		writeRefusal(w, r.record(err)) // the flow may have other requests under way
		return
	}
	if request.ProtoMajor == 1 {
		ctx, cancel := withGrace(request.Context(), halfCloseGrace)
		defer cancel()
		request = request.WithContext(ctx)
	}
	if r.scheme == "https" && !r.isUnverified || r.target.Name == policy.HostName {
		secrets.secrets = access.secretsFor(r.target)
	}
	proxy := httputil.ReverseProxy{
		Transport: r.transport, FlushInterval: -1, BufferPool: &buffers, ErrorLog: silent,
		Rewrite: func(p *httputil.ProxyRequest) {
			if r.address(p); isReadOnly {
				r.restrict(p)
			}
			used := append(secrets.fill(p.Out.Header), secrets.fillQuery(p.Out.URL)...)
			r.noteSecrets(used)
			r.watchUnfilled(p.Out, secrets.secrets, used)
			secrets.fillTokens(p.Out, packages)
			secrets.askForPlainReply(p.Out.Header)
		},
		ModifyResponse: secrets.mask,
		ErrorHandler: func(w http.ResponseWriter, request *http.Request, err error) {
			if request.Context().Err() != nil {
				panic(http.ErrAbortHandler) // or the server would make up an empty 200
			}
			writeRefusal(w, r.record(secrets.maskError(err)))
		},
	}
	if request.ProtoMajor == 2 && r.scheme == "http" && r.forwarder() == nil {
		proxy.Transport = r.h2c
	}
	if !isReadOnly {
		proxy.Transport = r.newLoginClient(proxy.Transport, request, &secrets)
	}
	proxy.Transport = r.newRegistryClient(proxy.Transport, &secrets)
	if isReadOnly && request.Method != http.MethodPost {
		proxy.Transport = r.newFollower(proxy.Transport, request, &secrets)
	}
	w.Header()["Content-Type"] = nil // or one is guessed
	_ = http.NewResponseController(w).EnableFullDuplex()
	proxy.ServeHTTP(w, request)
}

// halfCloseGrace is how long a request goes on after its client has closed: it
// may have gone, or like nc only have finished sending.
const halfCloseGrace = 3 * time.Second

// withGrace returns a context that ends the given time after parent does.
func withGrace(parent context.Context, while time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() { time.AfterFunc(while, cancel) })
	return ctx, func() {
		stop()
		cancel()
	}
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

// bufferPool's buffers nearly fill a packet. Any larger, and each would take two.
type bufferPool struct{ pool sync.Pool }

var buffers bufferPool

type buffer = [63 << 10]byte

func (p *bufferPool) Get() []byte {
	if b, ok := p.pool.Get().(*buffer); ok {
		return b[:]
	}
	return new(buffer)[:]
}

func (p *bufferPool) Put(b []byte) { p.pool.Put((*buffer)(b)) }
