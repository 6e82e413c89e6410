// Package ports publishes a guest's TCP ports on the host.
package ports

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

// maxConnections keeps half of the streams free for commands. Further connections wait.
const maxConnections = wire.MaxStreams / 2

// Published is a port that is open. Scripts depend on its JSON.
type Published struct {
	Address netip.Addr `json:"address"`
	Host    uint16     `json:"host_port"`
	Guest   uint16     `json:"guest_port"`
	Asked   spec.Port  `json:"asked"`
}

// At returns p as published at a port of the host.
func At(p spec.Port, host uint16) Published { return Published{p.Host.Addr(), host, p.Guest, p} }

// Publisher holds the listeners of one sandbox. While it is not serving, connections wait in the
// kernel. The zero value has no listeners.
type Publisher struct {
	mu          sync.Mutex
	listeners   map[spec.Port]*net.TCPListener
	guest       wire.Opener // nil unless serving
	stopServing func()
	slots       chan struct{}
}

// Set opens the ports in want, and closes all others. If one cannot be opened, nothing changes.
func (p *Publisher) Set(want []spec.Port) error {
	if err := spec.CheckPortCount(want); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pause()
	defer p.resume()
	next, displaced := map[spec.Port]*net.TCPListener{}, map[spec.Port]netip.AddrPort{}
	for _, port := range want {
		listener, err := cmp.Or(next[port], p.listeners[port]), error(nil)
		if listener == nil {
			listener, err = listen(port.Host)
		}
		if errors.Is(err, syscall.EADDRINUSE) {
			maps.Copy(displaced, p.closeUnwanted(port.Host.Port(), want))
			listener, err = listen(port.Host)
		}
		if err != nil {
			closeOthers(next, p.listeners)
			p.reopen(displaced)
			return err
		}
		next[port] = listener
	}
	closeOthers(p.listeners, next)
	p.listeners = next
	return nil
}

// closeUnwanted closes the listeners on a host port that are not in want, and returns their addresses.
func (p *Publisher) closeUnwanted(number uint16, want []spec.Port) map[spec.Port]netip.AddrPort {
	closed := map[spec.Port]netip.AddrPort{}
	for port, listener := range p.listeners {
		if portOf(listener) == number && !slices.Contains(want, port) {
			_ = listener.Close()
			delete(p.listeners, port)
			closed[port] = netip.AddrPortFrom(port.Host.Addr(), number)
		}
	}
	return closed
}

func (p *Publisher) reopen(closed map[spec.Port]netip.AddrPort) {
	for port, at := range closed {
		if listener, err := listen(at); err == nil {
			p.listeners[port] = listener
		}
	}
}

func closeOthers(all, kept map[spec.Port]*net.TCPListener) {
	for port, listener := range all {
		if kept[port] == nil {
			_ = listener.Close()
		}
	}
}

func listen(at netip.AddrPort) (*net.TCPListener, error) {
	network := "tcp"
	if at.Addr().Is4() {
		network = "tcp4" // or 0.0.0.0 would take IPv6 too
	}
	listener, err := net.ListenTCP(network, net.TCPAddrFromAddrPort(at))
	if cause, ok := errors.AsType[*os.SyscallError](err); ok {
		err = cause.Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", at, err)
	}
	return listener, nil
}

func portOf(listener *net.TCPListener) uint16 { return uint16(listener.Addr().(*net.TCPAddr).Port) }

// Open returns the ports that are open, sorted by guest port.
func (p *Publisher) Open() (open []Published) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for port, listener := range p.listeners {
		open = append(open, At(port, portOf(listener)))
	}
	slices.SortFunc(open, func(a, b Published) int {
		return cmp.Or(cmp.Compare(a.Guest, b.Guest), cmp.Compare(a.Host, b.Host), a.Address.Compare(b.Address))
	})
	return open
}

// Serve forwards connections to guest from now on. If guest is nil, connections wait.
func (p *Publisher) Serve(guest wire.Opener) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pause()
	p.guest = guest
	p.resume()
}

func (p *Publisher) pause() {
	if p.stopServing != nil {
		p.stopServing()
		p.stopServing = nil
	}
}

func (p *Publisher) resume() {
	if p.guest == nil {
		return
	}
	if p.slots == nil {
		p.slots = make(chan struct{}, maxConnections)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var loops sync.WaitGroup
	guest := p.guest
	for port, listener := range p.listeners {
		_ = listener.SetDeadline(time.Time{})
		loops.Go(func() { p.accept(ctx, listener, guest, port.Guest) })
	}
	p.stopServing = func() {
		cancel()
		for _, listener := range p.listeners {
			_ = listener.SetDeadline(time.Unix(1, 0))
		}
		loops.Wait()
	}
}

func (p *Publisher) accept(ctx context.Context, listener *net.TCPListener, guest wire.Opener, port uint16) {
	for ctx.Err() == nil {
		conn, err := listener.AcceptTCP()
		if err != nil {
			if ctx.Err() == nil {
				time.Sleep(10 * time.Millisecond) // out of descriptors
			}
			continue
		}
		select {
		case p.slots <- struct{}{}:
		case <-ctx.Done():
			go func() {
				p.slots <- struct{}{}
				p.forward(conn, guest, port)
			}()
			return
		}
		go p.forward(conn, guest, port)
	}
}

func (p *Publisher) forward(conn *net.TCPConn, guest wire.Opener, port uint16) {
	defer func() { <-p.slots }()
	defer conn.Close()
	_, _ = wire.Connect.Converse(context.Background(), guest, port, func(s *wire.Stream) (wire.None, error) {
		return wire.None{}, s.Splice(conn)
	})
}
