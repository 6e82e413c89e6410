package qemu

import (
	"net"
	"sync"
)

// port is the guest's serial port. A serial port has no connections, so the host's connection is
// cut when the guest closes the port, as it would be with vsock.
type port struct {
	mu     sync.Mutex
	isOpen bool
	opened chan struct{} // closed while isOpen
	conn   net.Conn
}

func (p *port) set(open bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case open == p.isOpen:
	case open:
		close(p.opened)
	default:
		if p.opened = make(chan struct{}); p.conn != nil {
			_ = p.conn.Close()
		}
	}
	p.isOpen = open
}

func (p *port) open() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.opened
}

func (p *port) attach(conn net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conn = conn
}
