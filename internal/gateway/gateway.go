// Package gateway is all the network that a guest has. It ends the guest's
// connections in this process, asks the policy about each, and makes its own to
// the real server, so it needs no privilege and a guest has no way around it.
//
// Every name resolves to an address of the gateway's own making. So it knows
// which name a connection is for, and the guest never chooses where a name leads.
package gateway

import (
	"context"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/gateway/mirrors"
	"github.com/sandbox/sandbox/internal/gateway/netstack"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/splice"
	"github.com/sandbox/sandbox/internal/wire"
)

// MaxConnections is how many connections, and how many HTTP requests, a guest can have at once.
const MaxConnections = 512

// Resolver is the part of *net.Resolver that the gateway uses.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
	LookupSRV(ctx context.Context, service, proto, name string) (string, []*net.SRV, error)
	LookupTXT(ctx context.Context, name string) ([]string, error)
	LookupMX(ctx context.Context, name string) ([]*net.MX, error)
}

// Host is the gateway's only way out.
type Host struct {
	Resolver Resolver
	Dial     func(ctx context.Context, network, address string) (net.Conn, error)
	Addrs    func() ([]net.Addr, error)
	Proxy    func(*http.Request) (*url.URL, error)
	// Roots is nil for the system's.
	Roots *x509.CertPool
	// Logins has those for container registries.
	Logins authn.Keychain
}

// ThisHost returns the real network, with the proxy that env names.
func ThisHost(env config.Env) Host {
	return Host{Resolver: net.DefaultResolver, Dial: new(net.Dialer).DialContext, Addrs: net.InterfaceAddrs, Proxy: env.Transport().Proxy, Logins: authn.DefaultKeychain}
}

// Access is what a guest has been given.
type Access struct {
	Policy  policy.Policy
	Secrets []spec.Secret
	Logins  []Login
	// Mirrors describes the servers that Policy's read-only rules are for.
	Mirrors mirrors.List
	// Registries are those among the mirrors for which the host's login may be used.
	Registries []spec.Registry
	// Credentials, if set, answers at wire.CredentialsPort.
	Credentials http.Handler
}

// Gateway serves one guest. Its fields are set once, and Grant is called before Serve.
type Gateway struct {
	Host      Host
	Authority *Authority
	// Log takes an Entry for each connection, as a line of JSON.
	Log io.Writer
	// Lease marks those entries, if the guest is a leased browser.
	Lease string
	// Cure returns the command that would lift a denial.
	Cure func(policy.Denial) string
	// Busy is told when a connection opens (1) and closes (-1).
	Busy func(int)
	// Ask, if set, is called for each new host under policy.Ask.
	Ask Asker

	access    atomic.Pointer[Access]
	names     names
	questions questions
	signIns   signIns
	local     atomic.Int32 // connections to the gateway itself
	requests  atomic.Int32 // being relayed

	learning     sync.Mutex // held while a cargo index is asked
	granting     sync.Mutex
	granted      Access
	crateServers map[string]crateServer // by the index's URL

	mu            sync.Mutex
	flows         map[*flow]struct{}
	lastHalfClose time.Time
	denials       []Entry
}

// Grant replaces the guest's access, and cuts the connections that it no longer covers.
func (g *Gateway) Grant(access Access) {
	g.granting.Lock()
	defer g.granting.Unlock()
	g.granted = access
	g.enforce()
}

// Policy returns the policy in force.
func (g *Gateway) Policy() policy.Policy { return g.access.Load().Policy }

// enforce puts in force what has been granted and learnt. The caller holds granting.
func (g *Gateway) enforce() {
	access := g.withCrateServers(g.granted)
	g.access.Store(&access)
	g.names.reserve(access.Policy.Rules)
	g.settleQuestions(access.Policy)
	g.mu.Lock()
	defer g.mu.Unlock()
	for f := range g.flows {
		if err := f.judge(); err != nil {
			f.cut(err)
		}
	}
}

// Serve carries the guest's packets until the stream fails.
func (g *Gateway) Serve(stream *wire.Stream) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	stack, err := g.listen(ctx)
	if err != nil {
		return err
	}
	return stack.Carry(stream)
}

// listen returns a stack that is served until ctx ends.
func (g *Gateway) listen(ctx context.Context) (*netstack.Stack, error) {
	stack, err := netstack.New(wire.GatewayAddr, wire.GuestAddr)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, stack.Close)
	queries, err := stack.ListenUDP(netip.AddrPortFrom(wire.GatewayAddr, dnsPort))
	if err != nil {
		return nil, err
	}
	go g.serveQueries(ctx, queries)
	stack.HandleUDP(func(to netip.AddrPort) func(net.Conn) { return g.judgeUDP(ctx, to) })
	stack.HandleTCP(func(to netip.AddrPort, accept netstack.Accept) {
		if to.Addr() == wire.GatewayAddr {
			g.serveLocal(ctx, to.Port(), accept)
		} else {
			g.serveTCP(ctx, to, accept)
		}
	})
	return stack, nil
}

// serveLocal serves what the gateway offers itself, whatever the policy.
func (g *Gateway) serveLocal(ctx context.Context, port uint16, accept netstack.Accept) {
	const most = 64
	defer g.local.Add(-1)
	credentials := g.access.Load().Credentials
	if g.local.Add(1) > most || port != dnsPort && (port != wire.CredentialsPort || credentials == nil) {
		return
	}
	conn, err := accept()
	if err != nil {
		return
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = splice.Reset(conn) })()
	if port == dnsPort {
		g.serveQueryStream(ctx, conn)
	} else {
		serveHTTP(conn, closing(credentials))
	}
}
