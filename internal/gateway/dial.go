package gateway

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"time"
)

const (
	dialTimeout = 30 * time.Second
	// headStart is how long one address has before the next is tried too (RFC 8305).
	headStart = 250 * time.Millisecond
)

// admitted returns those of the target's addresses that may be dialled.
func (f *flow) admitted(ctx context.Context) (admitted []netip.Addr, err error) {
	addrs := []netip.Addr{f.target.Addr}
	if f.target.Name != "" {
		if addrs, err = f.names.resolve(ctx, f.Host.Resolver, f.target.Name); err != nil {
			return nil, err
		}
	}
	own, err := f.Host.ownAddrs()
	if err != nil {
		return nil, err
	}
	rules := f.rules()
	for _, addr := range addrs {
		if refusal := rules.Admit(f.target, addr, own); refusal == nil {
			admitted = append(admitted, addr.Unmap())
		} else {
			err = cmp.Or(err, refusal)
		}
	}
	if len(admitted) > 0 {
		return admitted, nil
	}
	return nil, cmp.Or[error](err, &net.DNSError{Err: "no address", Name: f.target.Name})
}

func (h Host) ownAddrs() (own []netip.Addr, err error) {
	networks, err := h.Addrs()
	for _, network := range networks {
		if prefix, err := netip.ParsePrefix(network.String()); err == nil {
			own = append(own, prefix.Addr().Unmap())
		}
	}
	return own, err
}

// dialDirect connects to the first admitted address that answers. It dials
// addresses, never names, so what was judged is what is reached.
func (f *flow) dialDirect(ctx context.Context) (net.Conn, error) {
	addrs, err := f.admitted(ctx)
	if err != nil {
		return nil, err
	}
	type attempt struct {
		addr netip.Addr
		conn net.Conn
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	attempts, decided := make(chan attempt), make(chan struct{})
	defer close(decided)
	try := func(addr netip.Addr) {
		conn, err := f.Host.Dial(ctx, f.protocol, netip.AddrPortFrom(addr, f.target.Port).String())
		select {
		case attempts <- attempt{addr, conn, err}:
		case <-decided:
			if err == nil {
				_ = conn.Close()
			}
		}
	}
	for started, failed := 0, 0; failed < len(addrs); {
		var tryNext <-chan time.Time
		if started < len(addrs) {
			go try(addrs[started])
			started, tryNext = started+1, time.After(headStart)
		}
		select {
		case <-tryNext:
		case a := <-attempts:
			if a.err == nil {
				f.state.Lock()
				defer f.state.Unlock()
				f.dialled = a.addr
				return a.conn, nil
			}
			failed, err = failed+1, cmp.Or(err, a.err)
		}
	}
	return nil, err
}
