package netstack

import (
	"context"
	"io"
	"net/netip"
	"testing"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/wire"
)

// deliver gives s a segment without data, always between the same two ports.
func deliver(s *Stack, flags header.TCPFlags, sequence, acknowledged uint32) {
	ip := header.IPv4(make([]byte, header.IPv4MinimumSize+header.TCPMinimumSize))
	ip.Encode(&header.IPv4Fields{
		TotalLength: uint16(len(ip)), TTL: 64, Protocol: uint8(header.TCPProtocolNumber),
		SrcAddr: tcpip.AddrFrom4(wire.GuestAddr.As4()), DstAddr: tcpip.AddrFrom4(wire.GatewayAddr.As4()),
	})
	ip.SetChecksum(^ip.CalculateChecksum())
	header.TCP(ip.Payload()).Encode(&header.TCPFields{
		SrcPort: 40000, DstPort: 7, SeqNum: sequence, AckNum: acknowledged, DataOffset: header.TCPMinimumSize, Flags: flags, WindowSize: 1000,
	})
	s.Deliver(ip)
}

// A guest forgets a closed socket long before the server ends the connection, and then may use its port again.
func TestAForgottenConnectionGivesWayToANewOne(t *testing.T) {
	s := expect.Must(New(wire.GatewayAddr, wire.GuestAddr))
	defer s.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	halfClosed := make(chan error)
	s.HandleTCP(func(_ netip.AddrPort, accept Accept) {
		conn, err := accept()
		if err == nil {
			_, err = io.ReadAll(conn)
		}
		halfClosed <- err
		<-ctx.Done()
	})
	for _, first := range []uint32{1 << 20, 1 << 30, 5} {
		deliver(s, header.TCPFlagSyn, first, 0)
		deliver(s, header.TCPFlagSyn, first, 0) // as from a guest that has had to wait
		for {
			packet := s.link.ReadContext(ctx)
			if packet == nil {
				t.Fatalf("the SYN %d got no answer", first)
			}
			if answer := header.TCP(packet.TransportHeader().Slice()); answer.AckNumber() == first+1 {
				expect.Equal(t, answer.Flags(), header.TCPFlagSyn|header.TCPFlagAck)
				deliver(s, header.TCPFlagAck, first+1, answer.SequenceNumber()+1)
				deliver(s, header.TCPFlagAck|header.TCPFlagFin, first+1, answer.SequenceNumber()+1)
				break
			}
		}
		expect.OK(t, <-halfClosed)
	}
}
