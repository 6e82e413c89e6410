package guest

import (
	"encoding/binary"
	"net/netip"
	"os"
	"strconv"
	"strings"
)

// tcpSocket is a row of the kernel's table. A socket that listens has no remote port.
type tcpSocket struct{ local, remote netip.AddrPort }

func tcpSockets() (sockets []tcpSocket) {
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, _ := os.ReadFile(table)
		sockets = append(sockets, parseSockets(string(text))...)
	}
	return sockets
}

func parseSockets(table string) (sockets []tcpSocket) {
	for line := range strings.Lines(table) {
		if fields := strings.Fields(line); len(fields) > 2 {
			if s := (tcpSocket{parseEndpoint(fields[1]), parseEndpoint(fields[2])}); s.local.IsValid() && s.remote.IsValid() {
				sockets = append(sockets, s)
			}
		}
	}
	return sockets
}

// parseEndpoint reads the kernel's ADDRESS:PORT, whose address is 32-bit words in hex.
func parseEndpoint(field string) netip.AddrPort {
	const wordSize = 8
	words, portText, _ := strings.Cut(field, ":")
	var bytes []byte
	for ; len(words) >= wordSize; words = words[wordSize:] {
		word, err := strconv.ParseUint(words[:wordSize], 16, 32)
		if err != nil {
			return netip.AddrPort{}
		}
		bytes = binary.NativeEndian.AppendUint32(bytes, uint32(word))
	}
	addr, _ := netip.AddrFromSlice(bytes)
	port, _ := strconv.ParseUint(portText, 16, 16)
	return netip.AddrPortFrom(addr.Unmap(), uint16(port))
}
