package guest

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

// probeStaleConnections returns a stray segment for each connection that went
// through an earlier gateway. The kernel answers it, and the new gateway answers
// that with a reset. Otherwise a process that was resumed or forked in the middle
// of a read would wait for ever.
func probeStaleConnections() (packets [][]byte) {
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, _ := os.ReadFile(table)
		for line := range strings.Lines(string(text)) {
			fields := strings.Fields(line)
			local, localPort := endpoint(fields[1])
			remote, remotePort := endpoint(fields[2])
			if slices.Equal(local, wire.GuestAddr.AsSlice()) && remotePort != 0 && !slices.Equal(remote, local) {
				packets = append(packets, straySegment(remote, local, remotePort, localPort))
			}
		}
	}
	return packets
}

// endpoint reads the kernel's ADDRESS:PORT, of which an IPv4 address is the last word.
func endpoint(field string) (addr []byte, port uint16) {
	const size = len("0100007F:0050")
	var word uint32
	_, _ = fmt.Sscanf(field[max(0, len(field)-size):], "%x:%x", &word, &port)
	return binary.NativeEndian.AppendUint32(nil, word), port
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
