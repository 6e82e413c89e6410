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

// isOtherUser reports whether a request comes from another user of this machine. Any user can read
// a link from the command line of the browser that opened it.
func isOtherUser(r *http.Request) bool {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	local := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr).AddrPort()
	from, to := procAddress(peer), procAddress(local)
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, _ := os.ReadFile(table)
		for line := range strings.Lines(string(text)) {
			// A closed socket has no inode, and is listed as root's.
			const source, target, user, inode = 1, 2, 7, 9
			f := strings.Fields(line)
			if len(f) > inode && strings.HasSuffix(f[source], from) && strings.HasSuffix(f[target], to) && f[inode] != "0" {
				return f[user] != strconv.Itoa(os.Getuid()) && f[user] != "0"
			}
		}
	}
	return true
}

// procAddress formats an IPv4 address as /proc does. The IPv6 form of that address ends the same way.
func procAddress(a netip.AddrPort) string {
	return fmt.Sprintf("%08X:%04X", binary.NativeEndian.Uint32(a.Addr().Unmap().AsSlice()), a.Port())
}
