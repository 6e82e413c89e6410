// Package gatewaytest puts a gateway between a guest that is only a TCP/IP stack
// and a world that is only a table, so that no test sends a packet to a real address.
package gatewaytest

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"syscall"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/gateway/netstack"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/wire"
)

// World is a resolver and a dialer that record what they are asked.
type World struct {
	Names map[string][]netip.Addr
	// Servers has the loopback server that stands for each ADDRESS:PORT. The others refuse.
	Servers map[string]string
	Own     []net.Addr
	Proxy   *url.URL
	Roots   *x509.CertPool
	Logins  authn.Keychain

	mu    sync.Mutex
	asked []string
}

func (w *World) note(what string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.asked = append(w.asked, what)
}

// Asked returns the lookups and dials since it was last called.
func (w *World) Asked() (asked []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	asked, w.asked = slices.Compact(w.asked), nil
	return asked
}

func (w *World) dial(ctx context.Context, network, address string) (net.Conn, error) {
	w.note(network + " " + address)
	if server := w.Servers[address]; server != "" {
		return new(net.Dialer).DialContext(ctx, network, server)
	}
	return nil, syscall.ECONNREFUSED
}

// LookupNetIP implements gateway.Resolver.
func (w *World) LookupNetIP(_ context.Context, _, name string) ([]netip.Addr, error) {
	w.note("lookup " + name)
	if w.Names[name] == nil {
		return nil, &net.DNSError{Name: name, Err: "no such host", IsNotFound: true}
	}
	return w.Names[name], nil
}

// LookupSRV implements gateway.Resolver.
func (w *World) LookupSRV(_ context.Context, _, _, name string) (string, []*net.SRV, error) {
	w.note("lookup " + name)
	return "", []*net.SRV{{Target: "server." + name + ".", Port: 1}}, nil
}

// LookupMX implements gateway.Resolver.
func (w *World) LookupMX(_ context.Context, name string) ([]*net.MX, error) {
	w.note("lookup " + name)
	return []*net.MX{{Host: "mail." + name + "."}}, nil
}

// LookupTXT implements gateway.Resolver, with more than fits a datagram.
func (w *World) LookupTXT(_ context.Context, name string) ([]string, error) {
	w.note("lookup " + name)
	return []string{string(slices.Repeat([]byte(name), 100))}, nil
}

// Guest is a client behind a gateway.
type Guest struct {
	Gateway  *gateway.Gateway
	Resolver *net.Resolver
	Client   *http.Client
	stack    *netstack.Stack
}

// New returns a guest that lasts until ctx ends, and keeps its authority at path.
func New(ctx context.Context, w *World, access gateway.Access, path string, log io.Writer) (*Guest, error) {
	authority, err := gateway.LoadAuthority(path)
	if err != nil {
		return nil, err
	}
	g := &Guest{Gateway: &gateway.Gateway{
		Host: gateway.Host{
			Resolver: w, Dial: w.dial, Roots: w.Roots, Logins: w.Logins, Proxy: http.ProxyURL(w.Proxy),
			Addrs: func() ([]net.Addr, error) { return w.Own, nil },
		},
		Authority: authority, Log: log, Busy: func(int) {},
		Cure: func(d policy.Denial) string { return "allow " + cmp.Or(d.Allow, string(d.Mode)) },
	}}
	g.Gateway.Grant(access)
	if g.stack, err = netstack.New(wire.GuestAddr, netip.Addr{}); err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, g.stack.Close)
	ours, theirs := net.Pipe()
	services := wire.Mux{}
	wire.Packets.Handle(services, func(s *wire.Stream, none wire.None) (wire.None, error) { return none, g.stack.Carry(s) })
	go services.Answer(ours)
	go func() {
		open := func(context.Context) (net.Conn, error) { return theirs, nil }
		_, _ = wire.Packets.Converse(ctx, open, wire.None{}, func(s *wire.Stream) (wire.None, error) { return wire.None{}, g.Gateway.Serve(s) })
	}()

	g.Resolver = &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return g.stack.Dial(ctx, network, netip.AddrPortFrom(wire.GatewayAddr, 53))
	}}
	roots := cmp.Or(w.Roots, x509.NewCertPool()).Clone()
	roots.AddCert(authority.Leaf)
	transport := &http.Transport{DialContext: g.Dial, ForceAttemptHTTP2: true, DisableCompression: true}
	transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	g.Client = &http.Client{Transport: transport}
	return g, nil
}

// Dial connects as a program in the guest would.
func (g *Guest) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	to, err := netip.ParseAddrPort(address)
	if err == nil {
		return g.stack.Dial(ctx, network, to)
	}
	host, port, _ := net.SplitHostPort(address)
	addrs, err := g.Resolver.LookupNetIP(ctx, "ip4", host+".")
	if len(addrs) == 0 {
		return nil, err
	}
	return g.Dial(ctx, network, net.JoinHostPort(addrs[0].Unmap().String(), port))
}
