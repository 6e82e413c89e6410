package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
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
	f := &flow{Gateway: g, protocol: "tcp", target: g.names.target(to)}
	g.learnCrateServer(ctx, f.target)
	unallowed := g.holdForAnswer(ctx, f.target)
	err := f.begin(ctx)
	if unallowed != nil && !errors.Is(err, errTooMany) {
		err = unallowed
	}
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
	f.carry(watch(f.meter(accepted)), watch(conn))
}

// carry picks the way to carry a connection from the first bytes of whichever side speaks first.
func (f *flow) carry(guest, server *watched) {
	var opening opening
	serverSpoke := server.spoke
	if f.isReadOnly() {
		serverSpoke = nil // a mirror speaks only HTTP, so this would be its idle timeout
	}
	select {
	case <-guest.spoke:
		opening = sniff(guest, isWeb(f.target.Port))
	case <-serverSpoke:
	}
	switch {
	case opening.err != nil:
		f.refuse(policy.Denial{Reason: opening.err.Error()})
	case opening.http:
		serveHTTP(guest, f.newRelay(server, "http"))
	case f.forwarder() != nil:
		f.refuse(policy.Denial{Reason: "the host's proxy takes only HTTP on port 80"})
	case opening.hello == nil:
		f.carryBytes(guest, server)
	default:
		f.carryTLS(guest, server, opening.hello)
	}
}

// carryBytes carries a protocol that the gateway does not know.
func (f *flow) carryBytes(guest, server *watched) {
	if err := f.claimWrite(); err != nil {
		select {
		case <-guest.spoke:
			if len(guest.unread) == 0 {
				return // it was a spare connection
			}
		default:
		}
		f.refuse(err)
		_ = splice.Reset(guest)
	} else if err := splice.Join(&screened{guest, firstLine{web: isWeb(f.target.Port)}}, server); errors.Is(err, errLateHTTP) {
		f.refuse(err)
	}
}

func (f *flow) carryTLS(guest, server *watched, hello *tls.ClientHelloInfo) {
	access := f.access.Load()
	hasSecrets := access.hasSecretsFor(f.target) || len(access.Mirrors.At("https", f.target).Tokens()) > 0 ||
		len(access.registriesAt(f.target)) > 0
	switch err := f.checkName("SNI", hello.ServerName); {
	case err != nil:
		f.explain(guest, f.refuse(err))
	case access.isPlainRegistry(f.target):
		// BuildKit goes on to plain HTTP only after this answer of a plain server's.
		_, _ = io.WriteString(guest, "HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\n")
	case hasSecrets || f.claimWrite() != nil:
		err := serveHTTPS(guest, f.Authority.ServerConfig(f.target.Host()), f.newRelay(server, "https"))
		// A client that rejects a certificate sends an alert, which some fail to encrypt.
		if alert, ok := errors.AsType[*net.OpError](err); ok && (alert.Op == "remote error" || alert.Op == "local error") {
			denial := policy.Denial{Reason: "a program did not accept the gateway's certificate, which is in $SSL_CERT_FILE"}
			if !hasSecrets {
				denial.Allow = f.target.String()
			}
			f.refuse(denial)
		}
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
	// Nor may a connection that can write be taken to a read-only host.
	if !access.hasSecretsFor(f.target) && access.Policy.JudgeWrite(other, f.dialled) == nil {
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
		serveHTTP(guest, reply)
	case opening.hello != nil && opening.hello.ServerName != "":
		_ = serveHTTPS(guest, f.Authority.ServerConfig(opening.hello.ServerName), reply)
	case opening.hello != nil:
		_ = serveHTTPS(guest, f.Authority.ServerConfig(f.target.Host()), reply)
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
