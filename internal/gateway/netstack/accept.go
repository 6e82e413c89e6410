package netstack

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/sandbox/sandbox/internal/wire"
)

// Accept completes a connection's handshake.
type Accept func() (*Conn, error)

// HandleTCP calls serve, in a goroutine of its own, for each connection that the
// peer asks for. If serve returns without accepting, the connection is refused.
func (s *Stack) HandleTCP(serve func(to netip.AddrPort, accept Accept)) {
	forwarder := tcp.NewForwarder(s.stack, bufferSize, maxHandshakes, func(r *tcp.ForwarderRequest) {
		answered := false
		var accepted tcpip.Endpoint
		serve(destination(r.ID()), func() (*Conn, error) {
			var queue waiter.Queue
			endpoint, err := r.CreateEndpoint(&queue)
			answered = true
			if r.Complete(err != nil); err != nil {
				return nil, errors.New(err.String())
			}
			// A peer may forget a connection without a word, as when its socket is destroyed.
			endpoint.SocketOptions().SetKeepAlive(true)
			_ = endpoint.SetSockOpt(new(tcpip.KeepaliveIdleOption(2 * time.Minute)))
			accepted = endpoint
			return &Conn{TCPConn: gonet.NewTCPConn(&queue, endpoint), endpoint: endpoint, queue: &queue}, nil
		})
		if !answered {
			r.Complete(true)
		} else if accepted != nil {
			s.linger(accepted)
		}
	})
	s.stack.SetTransportProtocolHandler(tcp.ProtocolNumber, forwarder.HandlePacket)
}

// dropForgotten ends the connection whose ports a SYN uses again. The link keeps the order of packets, so
// the peer has forgotten that one. Left in place it would take the SYN, and might answer with a reset.
func (s *Stack) dropForgotten(ip header.IPv4) {
	segment := header.TCP(ip[header.IPv4MinimumSize:])
	if ip.TransportProtocol() != tcp.ProtocolNumber || len(segment) < header.TCPMinimumSize || segment.Flags()&(header.TCPFlagSyn|header.TCPFlagAck) != header.TCPFlagSyn {
		return
	}
	id := stack.TransportEndpointID{LocalAddress: ip.DestinationAddress(), LocalPort: segment.DestinationPort(), RemoteAddress: ip.SourceAddress(), RemotePort: segment.SourcePort()}
	old, isThere := s.stack.FindTransportEndpoint(header.IPv4ProtocolNumber, tcp.ProtocolNumber, id, nic).(*tcp.Endpoint)
	if !isThere {
		return
	}
	// During a handshake, it is the same SYN again.
	if state := old.EndpointState(); state != tcp.StateInitial && state != tcp.StateConnecting && state != tcp.StateSynRecv {
		old.Abort()
	}
}

// linger bounds the connections that have been closed but still hold data, as
// they do for as long as the peer does not read it.
func (s *Stack) linger(endpoint tcpip.Endpoint) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closing = slices.DeleteFunc(append(s.closing, endpoint), func(e tcpip.Endpoint) bool {
		state := tcp.EndpointState(e.State())
		return state == tcp.StateFinWait2 || state == tcp.StateTimeWait || state == tcp.StateClose || state == tcp.StateError
	})
	if len(s.closing) > maxClosing {
		s.closing[0].Abort()
		s.closing = s.closing[1:]
	}
}

// Conn is an accepted connection. It is a splice.Conn.
type Conn struct {
	*gonet.TCPConn
	endpoint tcpip.Endpoint
	queue    *waiter.Queue
	reset    atomic.Bool
}

const (
	// probeInterval is how often a peer that has sent its FIN is asked whether it still has the socket.
	probeInterval = 2 * time.Second
	// GoneWithin is how long AwaitGone may take to notice that a guest has closed a socket.
	GoneWithin = wire.ClosedSocketTimeout + 4*probeInterval
)

// AwaitGone waits until the connection is over or ctx ends. It is for after the peer's FIN, which
// does not tell whether the peer is still reading or has closed its socket. The peer's kernel forgets
// a closed socket, and then answers a probe with a reset.
func (c *Conn) AwaitGone(ctx context.Context) {
	entry, changed := waiter.NewChannelEntry(waiter.EventHUp | waiter.EventErr)
	c.queue.EventRegister(&entry)
	defer c.queue.EventUnregister(&entry)
	_ = c.endpoint.SetSockOpt(new(tcpip.KeepaliveIdleOption(probeInterval)))
	for ctx.Err() == nil {
		if state := tcp.EndpointState(c.endpoint.State()); state == tcp.StateClose || state == tcp.StateError {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// SetLinger with 0 makes Close reset the connection.
func (c *Conn) SetLinger(seconds int) error {
	c.reset.Store(seconds == 0)
	return nil
}

// Close implements net.Conn.
func (c *Conn) Close() error {
	if c.reset.Load() {
		c.endpoint.Abort()
	}
	return c.TCPConn.Close()
}

// HandleUDP calls judge, which must not block, for the first datagram of each flow. judge returns
// the function that serves the flow, or nil to refuse it. That function is given nil if the flow
// could not be set up after all.
func (s *Stack) HandleUDP(judge func(to netip.AddrPort) func(net.Conn)) {
	s.stack.SetTransportProtocolHandler(udp.ProtocolNumber, func(id stack.TransportEndpointID, p *stack.PacketBuffer) bool {
		serve := judge(destination(id))
		return serve != nil && udp.NewForwarder(s.stack, func(r *udp.ForwarderRequest) {
			var queue waiter.Queue
			var conn net.Conn
			if endpoint, err := r.CreateEndpoint(&queue); err == nil {
				conn = gonet.NewUDPConn(&queue, endpoint)
			}
			go serve(conn)
		}).HandlePacket(id, p)
	})
}

func destination(id stack.TransportEndpointID) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4(id.LocalAddress.As4()), id.LocalPort)
}
