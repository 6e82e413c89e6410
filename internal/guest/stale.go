package guest

import (
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

// probeStaleConnections returns a stray segment for each connection that went
// through an earlier gateway. The kernel answers it, and the new gateway answers
// that with a reset. Otherwise a process that was resumed or forked in the middle
// of a read would wait for ever.
func probeStaleConnections() (packets [][]byte) {
	for _, s := range tcpSockets() {
		if s.local.Addr() == wire.GuestAddr && s.remote.Port() != 0 && s.remote.Addr() != wire.GuestAddr {
			packets = append(packets, straySegment(s.remote.Addr().AsSlice(), s.local.Addr().AsSlice(), s.remote.Port(), s.local.Port()))
		}
	}
	return packets
}

func straySegment(from, to []byte, fromPort, toPort uint16) []byte {
	const size, ttl, ack = 40, 64, 0x10
	ip := slices.Concat([]byte{0x45, 0, 0, size, 0, 0, 0, 0, ttl, unix.IPPROTO_TCP, 0, 0}, from, to)
	var sum uint32
	for pair := range slices.Chunk(ip, 2) {
		sum += uint32(binary.BigEndian.Uint16(pair))
		sum = sum&0xffff + sum>>16
	}
	binary.BigEndian.PutUint16(ip[10:], ^uint16(sum))
	tcp := make([]byte, size-len(ip))
	binary.BigEndian.PutUint16(tcp, fromPort)
	binary.BigEndian.PutUint16(tcp[2:], toPort)
	tcp[12], tcp[13] = 5<<4, ack
	return append(ip, tcp...)
}
