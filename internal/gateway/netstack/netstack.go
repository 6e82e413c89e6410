// Package netstack turns a guest's packets into connections, with gVisor's
// TCP/IP stack. It answers for every address, and opens no socket of the host.
package netstack

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/channel"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"

	"github.com/sandbox/sandbox/internal/wire"
)

const (
	nic = 1
	// These bound what a guest can make the host hold.
	queuedPackets = 2048
	maxHandshakes = 1024
	maxClosing    = 512
	bufferSize    = 512 << 10
)

// Stack is one end of a link.
type Stack struct {
	stack *stack.Stack
	link  *channel.Endpoint
	peer  tcpip.Address

	mu      sync.Mutex
	closing []tcpip.Endpoint
}

// New returns a stack at own, that takes packets only from peer. With an
// invalid peer it takes them from anyone, as a guest's kernel does.
func New(own, peer netip.Addr) (*Stack, error) {
	s := &Stack{link: channel.New(queuedPackets, wire.MTU, ""), peer: tcpip.AddrFromSlice(peer.AsSlice())}
	s.link.LinkEPCapabilities = stack.CapabilityRXChecksumOffload | stack.CapabilityTXChecksumOffload
	s.stack = stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol},
	})
	set := func(option tcpip.SettableTransportProtocolOption) tcpip.Error {
		return s.stack.SetTransportProtocolOption(tcp.ProtocolNumber, option)
	}
	address := tcpip.ProtocolAddress{Protocol: ipv4.ProtocolNumber, AddressWithPrefix: tcpip.AddrFromSlice(own.AsSlice()).WithPrefix()}
	for _, err := range []tcpip.Error{
		set(&tcpip.TCPSendBufferSizeRangeOption{Min: 4 << 10, Default: bufferSize, Max: bufferSize}),
		set(&tcpip.TCPReceiveBufferSizeRangeOption{Min: 4 << 10, Default: bufferSize, Max: bufferSize}),
		set(new(tcpip.TCPSACKEnabled(true))),
		// The link loses nothing, so what is late is only waiting for a busy guest.
		set(new(tcpip.TCPRecovery(0))),
		set(new(tcpip.TCPMinRTOOption(time.Second))),
		set(new(tcpip.TCPTimeWaitTimeoutOption(time.Second))),
		set(new(tcpip.TCPLingerTimeoutOption(5 * time.Second))),
		s.stack.CreateNIC(nic, s.link),
		s.stack.AddProtocolAddress(nic, address, stack.AddressProperties{}),
		s.stack.SetPromiscuousMode(nic, true),
		s.stack.SetSpoofing(nic, true),
	} {
		if err != nil {
			s.Close()
			return nil, errors.New(err.String())
		}
	}
	s.stack.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: nic}})
	return s, nil
}

// Close resets every connection.
func (s *Stack) Close() {
	s.stack.Close()
	s.link.Close()
}

// Carry exchanges packets with the other end until the stream fails.
func (s *Stack) Carry(stream *wire.Stream) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go s.send(ctx, stream)
	for {
		_, payload, err := stream.Receive()
		if err != nil {
			return err
		}
		s.Deliver(payload)
	}
}

// Deliver takes the payload of one frame.
func (s *Stack) Deliver(payload []byte) {
	for packet := range wire.SplitPackets(payload) {
		ip := header.IPv4(packet)
		// The stack would answer a ping to any address, and hold on to fragments.
		if ip.Protocol() == uint8(header.ICMPv4ProtocolNumber) || ip.More() || ip.FragmentOffset() != 0 || ip.HeaderLength() != header.IPv4MinimumSize {
			continue
		}
		if s.peer.Len() == 0 || ip.SourceAddress() == s.peer {
			s.dropForgotten(ip)
			p := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: buffer.MakeWithData(packet)})
			s.link.InjectInbound(ipv4.ProtocolNumber, p)
			p.DecRef()
		}
	}
}

// send puts all the packets that are waiting into each frame.
func (s *Stack) send(ctx context.Context, stream *wire.Stream) {
	frame := wire.NewFrame(wire.MaxPayload)
	for p := s.link.ReadContext(ctx); p != nil; p = s.link.ReadContext(ctx) {
		filled := 0
		for ; p != nil; p = s.link.Read() {
			for _, part := range p.AsSlices() {
				filled += copy(frame.Payload()[filled:], part)
			}
			p.DecRef()
			if filled+wire.MTU > wire.MaxPayload {
				break
			}
		}
		if stream.SendFrame(wire.Data, frame, filled) != nil {
			return
		}
	}
}

func fullAddress(at netip.AddrPort) tcpip.FullAddress {
	return tcpip.FullAddress{NIC: nic, Addr: tcpip.AddrFromSlice(at.Addr().AsSlice()), Port: at.Port()}
}

// ListenUDP takes the datagrams for one address.
func (s *Stack) ListenUDP(at netip.AddrPort) (net.PacketConn, error) {
	return gonet.DialUDP(s.stack, new(fullAddress(at)), nil, ipv4.ProtocolNumber)
}

// Dial connects through the link, over "tcp" or "udp".
func (s *Stack) Dial(ctx context.Context, network string, to netip.AddrPort) (net.Conn, error) {
	if network == "udp" {
		return gonet.DialUDP(s.stack, nil, new(fullAddress(to)), ipv4.ProtocolNumber)
	}
	return gonet.DialContextTCP(ctx, s.stack, fullAddress(to), ipv4.ProtocolNumber)
}
