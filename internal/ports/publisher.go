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
	"time"

	"github.com/sandbox/sandbox/internal/wire"
)

const (
	// MaxPorts is how many a sandbox can publish.
	MaxPorts = 200
	// maxConnections leaves streams for commands. More wait their turn.
	maxConnections = wire.MaxStreams / 2
)

// Published is a port that is open. Scripts depend on its JSON.
type Published struct {
	Address netip.Addr `json:"address"`
	Host    uint16     `json:"host_port"`
	Guest   uint16     `json:"guest_port"`
	Asked   Port       `json:"asked"`
}

// At returns p as published at a port of the host.
func (p Port) At(host uint16) Published { return Published{p.Host.Addr(), host, p.Guest, p} }

// Publisher holds the listeners of one sandbox. While it is not serving,
// connections wait in the kernel. The zero value has none.
type Publisher struct {
	mu        sync.Mutex
	listeners map[Port]*net.TCPListener
	guest     wire.Opener // nil unless serving
	halt      func()
	slots     chan struct{}
}

// Set makes want the ports that are open. If one cannot be, nothing changes.
func (p *Publisher) Set(want []Port) error {
	if len(want) > MaxPorts {
		return fmt.Errorf("%d ports are more than the limit of %d", len(want), MaxPorts)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pause()
	defer p.resume()
	had := slices.Collect(maps.Keys(p.listeners))
	err := p.set(want)
	if err != nil {
		_ = p.set(had)
	}
	return err
}

func (p *Publisher) set(want []Port) error {
	if p.listeners == nil {
		p.listeners = map[Port]*net.TCPListener{}
	}
	for port, listener := range p.listeners {
		if !slices.Contains(want, port) {
			_ = listener.Close()
			delete(p.listeners, port)
		}
	}
	for _, port := range want {
		if p.listeners[port] != nil {
			continue
		}
		network := "tcp"
		if port.Host.Addr().Is4() {
			network = "tcp4" // or 0.0.0.0 would take IPv6 too
		}
		listener, err := net.ListenTCP(network, net.TCPAddrFromAddrPort(port.Host))
		if cause, ok := errors.AsType[*os.SyscallError](err); ok {
			err = cause.Err
		}
		if err != nil {
			return fmt.Errorf("cannot listen on %s: %w", port.Host, err)
		}
		p.listeners[port] = listener
	}
	return nil
}

// Open returns the ports that are open, in the order of the guest's.
func (p *Publisher) Open() (open []Published) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for port, listener := range p.listeners {
		open = append(open, port.At(uint16(listener.Addr().(*net.TCPAddr).Port)))
	}
	slices.SortFunc(open, func(a, b Published) int {
		return cmp.Or(cmp.Compare(a.Guest, b.Guest), cmp.Compare(a.Host, b.Host), a.Address.Compare(b.Address))
	})
	return open
}

// Serve passes connections to guest from now on. With nil, they wait.
func (p *Publisher) Serve(guest wire.Opener) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pause()
	p.guest = guest
	p.resume()
}

func (p *Publisher) pause() {
	if p.halt != nil {
		p.halt()
		p.halt = nil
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
	p.halt = func() {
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
				time.Sleep(10 * time.Millisecond) // short of descriptors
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
