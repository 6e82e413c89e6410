package gateway

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/sandbox/sandbox/internal/policy"
)

// proxyError is a failure of the host's proxy, rather than of the server.
type proxyError struct{ error }

// proxyFor returns the host's proxy for t, or nil.
func (g *Gateway) proxyFor(t policy.Target) (*url.URL, error) {
	if t.Name == policy.HostName {
		return nil, nil
	}
	u := &url.URL{Scheme: "https", Host: t.String()}
	if t.Port == 80 {
		u.Scheme = "http"
	}
	proxy, err := g.Host.Proxy(&http.Request{URL: u})
	if err == nil && proxy != nil && proxy.Scheme != "http" && proxy.Scheme != "https" {
		err = fmt.Errorf("the host's proxy is %s, and only http and https are supported", proxy.Scheme)
	}
	if err != nil {
		return nil, proxyError{err}
	}
	return proxy, nil
}

// forwarder returns the proxy that is sent the flow's requests themselves, if
// any: proxies commonly refuse to tunnel to port 80.
func (f *flow) forwarder() *url.URL {
	if f.target.Port != 80 {
		return nil
	}
	proxy, _ := f.proxyFor(f.target)
	return proxy
}

// dial connects to the flow's server, or to its forwarder.
func (f *flow) dial() (net.Conn, error) {
	ctx, cancel := context.WithTimeout(f.ctx, dialTimeout)
	defer cancel()
	proxy, err := f.proxyFor(f.target)
	if err != nil {
		return nil, err
	}
	if proxy == nil {
		return f.dialDirect(ctx)
	}
	// Only the proxy knows where a name really leads. For a name that no rule spells out, the host's
	// own lookup, if it succeeds, is the best check available.
	if !f.rules().Names(f.target) {
		_, err := f.admitted(ctx)
		if _, unknown := errors.AsType[*net.DNSError](err); err != nil && !unknown {
			return nil, err
		}
	}
	port := cmp.Or(proxy.Port(), map[string]string{"http": "80", "https": "443"}[proxy.Scheme])
	conn, err := f.Host.Dial(ctx, "tcp", net.JoinHostPort(proxy.Hostname(), port))
	if err == nil && f.forwarder() == nil {
		conn, err = f.tunnel(ctx, conn, proxy)
	}
	if err != nil {
		return nil, proxyError{fmt.Errorf("the host's proxy: %w", err)}
	}
	return conn, nil
}

func (f *flow) tunnel(ctx context.Context, raw net.Conn, proxy *url.URL) (net.Conn, error) {
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	conn := raw
	if proxy.Scheme == "https" {
		conn = tls.Client(raw, &tls.Config{ServerName: proxy.Hostname(), RootCAs: f.Host.Roots})
	}
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: f.target.String()}, Host: f.target.String(), Header: http.Header{}}
	if proxy.User != nil {
		request.Header.Set("Proxy-Authorization", "Basic "+basicLogin(proxy.User))
	}
	err := request.Write(conn)
	if err == nil {
		err = readConnectReply(conn, request)
	}
	if err != nil {
		_ = raw.Close()
		return nil, err
	}
	return conn, nil
}

func basicLogin(user *url.Userinfo) string {
	password, _ := user.Password()
	return encodeBasic(user.Username() + ":" + password)
}

// readConnectReply reads the proxy's reply and not a byte more, since the server may speak first.
func readConnectReply(conn io.Reader, request *http.Request) error {
	var head strings.Builder
	for !strings.HasSuffix(head.String(), "\n\r\n") && head.Len() < maxHeader {
		if _, err := io.CopyN(&head, conn, 1); err != nil {
			return err
		}
	}
	reply, err := http.ReadResponse(bufio.NewReader(strings.NewReader(head.String())), request)
	if err != nil {
		return err
	}
	_ = reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return errors.New(reply.Status)
	}
	return nil
}
