package desktop

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strconv"
	"strings"
)

// isStranger reports whether a request comes from another user of this machine,
// who can read a link off the command line of the browser that was given it.
func isStranger(r *http.Request) bool {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	local := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr).AddrPort()
	from, to := procAddress(peer), procAddress(local)
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, _ := os.ReadFile(table)
		for line := range strings.Lines(string(text)) {
			// A socket that has been closed has no inode, and passes for root's.
			const source, target, user, inode = 1, 2, 7, 9
			f := strings.Fields(line)
			if len(f) > inode && strings.HasSuffix(f[source], from) && strings.HasSuffix(f[target], to) && f[inode] != "0" {
				return f[user] != strconv.Itoa(os.Getuid()) && f[user] != "0"
			}
		}
	}
	return true
}

// procAddress is how /proc shows an IPv4 address, and how the IPv6 form of one ends.
func procAddress(a netip.AddrPort) string {
	return fmt.Sprintf("%08X:%04X", binary.NativeEndian.Uint32(a.Addr().Unmap().AsSlice()), a.Port())
}
