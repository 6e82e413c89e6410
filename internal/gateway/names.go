package gateway

import (
	"context"
	"hash/crc32"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	// maxNames bounds what a guest can make the gateway remember. Past it, it starts afresh.
	maxNames = 1 << 14
	// lookupTTL lets a query and the connection that follows share one lookup.
	lookupTTL = 10 * time.Second
)

var (
	// standIns is where names get their addresses from. Agents' guards against request forgery refuse
	// every private and reserved range, so this is part of a public one that has no public servers.
	// No packet is ever sent to it.
	standIns = netip.PrefixFrom(netip.AddrFrom4([4]byte{28, 19}), 16)
	// hostStandIn is the address of policy.HostName, which those guards are right to take as private.
	hostStandIn = wire.HostAddr
)

// names maps each name to the stand-in address that the guest is given, and caches its real addresses.
type names struct {
	mu      sync.Mutex
	byAddr  map[netip.Addr]string
	lookups map[string]lookup
}

type lookup struct {
	addrs []netip.Addr
	at    time.Time
}

// standIn derives the address from the name, so that what a process remembers
// across a suspend or a fork is still right.
func (n *names) standIn(name string) netip.Addr {
	if name == policy.HostName {
		return hostStandIn
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.byAddr == nil || len(n.byAddr) >= maxNames {
		n.byAddr = map[netip.Addr]string{}
	}
	for i := crc32.ChecksumIEEE([]byte(name)); ; i++ {
		bytes := standIns.Addr().As4()
		bytes[2], bytes[3] = byte(i>>8), byte(i)
		if addr := netip.AddrFrom4(bytes); n.byAddr[addr] == "" || n.byAddr[addr] == name {
			n.byAddr[addr] = name
			return addr
		}
	}
}

// reserve gives addresses to the names in rules before the guest asks again.
func (n *names) reserve(rules []policy.Rule) {
	for _, rule := range rules {
		if name := rule.Host.Name; name != "" && !strings.HasPrefix(name, "*") {
			n.standIn(name)
		}
	}
}

// target returns what the guest means by an address.
func (n *names) target(to netip.AddrPort) policy.Target {
	if to.Addr() == hostStandIn {
		return policy.Target{Name: policy.HostName, Port: to.Port()}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if name := n.byAddr[to.Addr()]; name != "" {
		return policy.Target{Name: name, Port: to.Port()}
	}
	return policy.Target{Addr: to.Addr(), Port: to.Port()}
}

// resolve returns the real addresses of a name that the policy allows.
func (n *names) resolve(ctx context.Context, r Resolver, name string) ([]netip.Addr, error) {
	if name == policy.HostName {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, nil
	}
	n.mu.Lock()
	known := n.lookups[name]
	n.mu.Unlock()
	if time.Since(known.at) < lookupTTL {
		return known.addrs, nil
	}
	addrs, err := r.LookupNetIP(ctx, "ip", name)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.lookups == nil || len(n.lookups) >= maxNames {
		n.lookups = map[string]lookup{}
	}
	n.lookups[name] = lookup{addrs, time.Now()}
	return addrs, nil
}
