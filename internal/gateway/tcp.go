package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/sandbox/sandbox/internal/gateway/netstack"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/splice"
)

// isWeb reports whether a refusal is put into an HTTP reply. On other ports the
// connection is refused, which is what a program that waits for a port needs.
func isWeb(port uint16) bool { return port == 80 || port == 443 || port == 8080 || port == 8443 }

// serveTCP dials the server before it accepts the guest, whose connect
// therefore fails if the real one does.
func (g *Gateway) serveTCP(ctx context.Context, to netip.AddrPort, accept netstack.Accept) {
	f, err := g.begin(ctx, "tcp", to)
	defer f.end()
	var conn net.Conn
	if err == nil {
		conn, err = f.dial()
	}
	if err != nil {
		entry := f.refuse(err)
		_, byProxy := errors.AsType[proxyError](err)
		if isWeb(to.Port()) && (byProxy || entry.Verdict == Denied) && !errors.Is(err, errTooMany) {
			if guest, err := accept(); err == nil {
				f.explain(watch(guest), entry)
			}
		}
		return
	}
	defer conn.Close()
	accepted, err := accept()
	if err != nil {
		return
	}
	defer accepted.Close()
	defer context.AfterFunc(f.ctx, func() { _, _ = splice.Reset(accepted), conn.Close() })()
	f.carry(watch(metered{accepted, f}), watch(conn))
}

// carry picks the way to carry a connection from the first bytes of whichever side speaks first.
func (f *flow) carry(guest, server *watched) {
	var opening opening
	select {
	case <-guest.spoke:
		opening = sniff(guest, isWeb(f.target.Port))
	case <-server.spoke:
	}
	switch {
	case opening.err != nil:
		f.refuse(policy.Denial{Reason: opening.err.Error()})
	case opening.http:
		serveHTTP(guest, nil, f.newRelay(server, "http"))
	case f.forwarder() != nil:
		f.refuse(policy.Denial{Reason: "the host's proxy takes only HTTP on port 80"})
	case opening.hello == nil:
		if err := splice.Join(&screened{guest, firstLine{web: isWeb(f.target.Port)}}, server); errors.Is(err, errLateHTTP) {
			f.refuse(err)
		}
	default:
		f.carryTLS(guest, server, opening.hello)
	}
}

func (f *flow) carryTLS(guest, server *watched, hello *tls.ClientHelloInfo) {
	switch err := f.checkName("SNI", hello.ServerName); {
	case err != nil:
		f.explain(guest, f.refuse(err))
	case len(f.access.Load().secretsFor(f.target)) > 0:
		serveHTTP(guest, f.Authority.ServerConfig(f.target.Name), f.newRelay(server, "https"))
	default:
		_ = splice.Join(guest, server) // either end has been told
	}
}

// checkName refuses to let the flow's address serve a site that is not allowed, as a CDN's would.
func (f *flow) checkName(field, host string) error {
	other := policy.Target{Port: f.target.Port}
	var isName bool
	if other.Name, isName = policy.Canonical(host); !isName {
		other.Name = ""
		other.Addr, _ = netip.ParseAddr(host)
	}
	access := f.access.Load()
	if host == "" || other == f.target {
		return nil
	}
	f.state.Lock()
	defer f.state.Unlock()
	// A private address that one name has opened is not open to another.
	admitted := !f.dialled.IsValid() || access.Policy.Admit(other, f.dialled, nil) == nil
	if admitted && len(access.secretsFor(f.target)) == 0 && access.Policy.Judge(other) == nil {
		return nil
	}
	return policy.Denial{Reason: fmt.Sprintf("its %s names another host, %.100q", field, host)}
}

// explain tells the guest why it was refused, if it speaks HTTP.
func (f *flow) explain(guest *watched, refusal Entry) {
	defer guest.Close()
	defer time.AfterFunc(10*time.Second, func() { _ = splice.Reset(guest) }).Stop()
	reply := closing(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { writeRefusal(w, refusal) }))
	switch opening := sniff(guest, true); {
	case opening.http:
		serveHTTP(guest, nil, reply)
	case opening.hello != nil && opening.hello.ServerName != "":
		serveHTTP(guest, f.Authority.ServerConfig(opening.hello.ServerName), reply)
	case opening.hello != nil:
		serveHTTP(guest, f.Authority.ServerConfig(f.target.Host()), reply)
	default:
		_ = splice.Reset(guest)
	}
}

func writeRefusal(w http.ResponseWriter, e Entry) {
	status, text := http.StatusBadGateway, fmt.Sprintf("sandbox could not reach %s: %s.", e.Target(), e.Reason)
	if e.Verdict == Denied {
		status, text = http.StatusForbidden, fmt.Sprintf("sandbox denied %s: %s.", e.Target(), e.Reason)
	}
	if e.Cure != "" {
		text += "\nTo allow it, run on the host: " + e.Cure
	}
	http.Error(w, text, status)
}
