package netstack

import (
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/sandbox/sandbox/internal/splice"
)

// Accept completes a connection's handshake.
type Accept func() (splice.Conn, error)

// HandleTCP calls serve, in a goroutine of its own, for each connection that the
// peer asks for. If serve returns without accepting, the connection is refused.
func (s *Stack) HandleTCP(serve func(to netip.AddrPort, accept Accept)) {
	forwarder := tcp.NewForwarder(s.stack, bufferSize, maxHandshakes, func(r *tcp.ForwarderRequest) {
		answered := false
		serve(destination(r.ID()), func() (splice.Conn, error) {
			var queue waiter.Queue
			endpoint, err := r.CreateEndpoint(&queue)
			answered = true
			if r.Complete(err != nil); err != nil {
				return nil, errors.New(err.String())
			}
			// A peer that has closed its half may since have forgotten the connection.
			endpoint.SocketOptions().SetKeepAlive(true)
			_ = endpoint.SetSockOpt(new(tcpip.KeepaliveIdleOption(2 * time.Minute)))
			return &tcpConn{TCPConn: gonet.NewTCPConn(&queue, endpoint), endpoint: endpoint}, nil
		})
		if !answered {
			r.Complete(true)
		}
	})
	s.stack.SetTransportProtocolHandler(tcp.ProtocolNumber, forwarder.HandlePacket)
}

type tcpConn struct {
	*gonet.TCPConn
	endpoint tcpip.Endpoint
	reset    atomic.Bool
}

func (c *tcpConn) SetLinger(seconds int) error {
	c.reset.Store(seconds == 0)
	return nil
}

func (c *tcpConn) Close() error {
	if c.reset.Load() {
		c.endpoint.Abort()
	}
	return c.TCPConn.Close()
}

// HandleUDP calls judge, which must not block, for the first datagram of each
// flow. It returns what serves the flow, or nil to refuse it. That is given nil
// if the flow could not be set up after all.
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
