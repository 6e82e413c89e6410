package guest

import (
	"net"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestAListenerIsFoundOnAnyAddress(t *testing.T) {
	listener := expect.Must(net.Listen("tcp", "127.1.2.3:0"))
	defer listener.Close()
	conn := expect.Must(dialListener(listener.Addr().(*net.TCPAddr).AddrPort().Port()))
	defer conn.Close()
	expect.Equal(t, conn.RemoteAddr().String(), listener.Addr().String())
}

func FuzzSocketTable(f *testing.F) {
	f.Add("  sl  local_address rem_address\n 0: 0000000000000000FFFF00000100007F:0050 00000000:0000 0A\n")
	f.Fuzz(func(t *testing.T, table string) {
		for _, s := range parseSockets(table) {
			expect.Equal(t, s.local.Addr().Is4In6() || !s.remote.IsValid(), false)
		}
	})
}
