package spec

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
)

// MaxPorts is how many ports a sandbox can publish.
const MaxPorts = 200

// CheckPortCount refuses more ports than a sandbox can publish.
func CheckPortCount(ports []Port) error {
	if len(ports) > MaxPorts {
		return fmt.Errorf("%d ports are more than the limit of %d", len(ports), MaxPorts)
	}
	return nil
}

// Port is a guest's TCP port, and the address of the host to publish it at.
type Port struct {
	// Host has port 0 for any that is free.
	Host  netip.AddrPort
	Guest uint16
}

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// ParsePort reads [[ADDRESS:]HOST:]GUEST.
func ParsePort(text string) (Port, error) {
	host, guest := text, text
	if at := strings.LastIndex(text, ":"); at >= 0 {
		host, guest = text[:at], text[at+1:]
	}
	if !strings.Contains(host, ":") || strings.HasPrefix(host, "localhost:") {
		host = net.JoinHostPort(loopback.String(), strings.TrimPrefix(host, "localhost:"))
	}
	address, addressErr := netip.ParseAddrPort(host)
	number, err := strconv.ParseUint(guest, 10, 16)
	if addressErr != nil || err != nil || number == 0 {
		return Port{}, hint.With(fmt.Errorf("%.100q is not a port", text), "write it as GUEST, HOST:GUEST or ADDRESS:HOST:GUEST, as in 3000 or 8080:80")
	}
	return Port{address, uint16(number)}, nil
}

func (p Port) String() string { return fmt.Sprintf("%s:%d", p.Host, p.Guest) }

// MarshalText implements encoding.TextMarshaler.
func (p Port) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Port) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePort(string(text))
	return err
}

// Clashes reports whether p and q cannot both be published.
func (p Port) Clashes(q Port) bool {
	return p == q || p.Host.Port() != 0 && p.Host.Port() == q.Host.Port() &&
		(p.Host == q.Host || p.Host.Addr().IsUnspecified() || q.Host.Addr().IsUnspecified())
}
