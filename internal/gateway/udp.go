package gateway

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/wire"
)

// udpIdleTimeout is how long a flow lasts after its last datagram.
const udpIdleTimeout = 30 * time.Second

func (g *Gateway) judgeUDP(ctx context.Context, to netip.AddrPort) func(net.Conn) {
	// QUIC would carry placeholders past the gateway. Its clients fall back to TCP.
	if to.Addr() == wire.GatewayAddr || to.Port() == 443 && g.access.Load().hasSecretsFor(g.names.target(to)) {
		return nil
	}
	f := &flow{Gateway: g, protocol: "udp", target: g.names.target(to)}
	if err := f.begin(ctx); err != nil {
		// Every refused datagram comes here, and logging each would flood the log.
		if g.refusedLately(f.target) {
			f.markRefused()
		} else {
			f.refuse(err)
		}
		f.end()
		return nil
	}
	return func(guest net.Conn) {
		defer f.end()
		if guest != nil {
			f.serveUDP(guest)
		}
	}
}

func (g *Gateway) refusedLately(t policy.Target) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	host := t.Host()
	return slices.ContainsFunc(g.denials, func(e Entry) bool {
		return e.Protocol == "udp" && e.Host == host && e.Port == t.Port && time.Since(e.Time) < time.Second
	})
}

func (f *flow) serveUDP(guest net.Conn) {
	defer guest.Close()
	server, err := f.dialDirect(f.ctx)
	if err == nil {
		if err = f.claimWrite(); err != nil {
			_ = server.Close()
		}
	}
	if err != nil {
		f.refuse(err)
		return
	}
	idle := time.AfterFunc(udpIdleTimeout, func() { f.cut(nil) })
	defer idle.Stop()
	context.AfterFunc(f.ctx, func() { _, _ = guest.Close(), server.Close() })
	carry := func(to, from net.Conn, count *atomic.Int64) {
		defer f.cut(nil)
		for datagram := make([]byte, wire.MTU); ; {
			n, err := from.Read(datagram)
			if err != nil {
				return
			}
			idle.Reset(udpIdleTimeout)
			count.Add(int64(n))
			_, _ = to.Write(datagram[:n])
		}
	}
	var back sync.WaitGroup
	back.Go(func() { carry(guest, server, &f.received) })
	carry(server, guest, &f.sent)
	back.Wait()
}
