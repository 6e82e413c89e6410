package wire

import (
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"net"
	"net/netip"
	"time"
)

// The guest's services for its network.
var (
	// Network gives the guest an interface, and tells it whom to trust.
	Network = Service[NetworkRequest, NetworkReply]{Name: "network"}
	// Packets carries that interface's IPv4 packets both ways, whole ones in each
	// Data frame. The stream is reliable, so TCP and UDP checksums are left out.
	Packets = Service[None, None]{Name: "packets"}
	// Connect joins the call to a TCP port of the guest; see Stream.Splice.
	Connect = Service[uint16, None]{Name: "connect"}
)

// Every guest has the same addresses, from a range that no real network uses.
var (
	GatewayAddr = netip.AddrFrom4([4]byte{198, 18, 0, 1})
	GuestAddr   = netip.AddrFrom4([4]byte{198, 18, 0, 2})
	// HostAddr stands in for the host's loopback.
	HostAddr = netip.AddrFrom4([4]byte{198, 18, 0, 3})
)

const (
	// MTU is as large as IP allows: the cost of a packet is in the trip, not its size.
	MTU = 65520
	// ClosedSocketTimeout is how long a guest keeps a socket that a program has closed, while the
	// other end stays open. Only after that can the gateway tell it from a half-closed one.
	ClosedSocketTimeout = 2 * time.Second
	// GitConfigFile is the one of NetworkRequest.Files that a guest's git includes.
	GitConfigFile = "/etc/sandbox/gitconfig"
	// CredentialsPort is where the gateway serves temporary keys. The guest passes
	// on that port of its loopback, the only place where clients will ask.
	CredentialsPort = 2024
)

// NetworkRequest is all that a guest knows of its network.
type NetworkRequest struct {
	// Env is added to the environment of commands.
	Env []string `json:"env"`
	// Files are the settings, by path, of the tools that take them from no variable.
	Files map[string]string `json:"files,omitempty"`
	// Offline says that the guest can reach nothing, so it may leave Files and the stores of trust as they are.
	Offline bool `json:"offline,omitempty"`
	// Authority is the gateway's certificate, in PEM.
	Authority string `json:"authority"`
	// The certificates that the host trusts are large and seldom change, so at first
	// only RootsDigest is sent. With RootsFollow they come in Data frames, which JSON need not scan.
	RootsFollow bool   `json:"roots_follow,omitempty"`
	RootsDigest string `json:"roots_digest"`
	// Credentials says that CredentialsPort is in use.
	Credentials bool `json:"credentials,omitempty"`
	// Docker, if set, starts the daemon, which needs all of the above. Booted waits for it.
	Docker *DockerSetup `json:"docker,omitempty"`
}

// NetworkReply is a guest's answer to a NetworkRequest.
type NetworkReply struct {
	NeedsRoots bool `json:"needs_roots"`
}

// SplitPackets yields the packets in the payload of a frame, up to the first that is malformed.
func SplitPackets(payload []byte) iter.Seq[[]byte] {
	const headerSize = 20
	return func(yield func([]byte) bool) {
		for len(payload) >= headerSize {
			size := int(binary.BigEndian.Uint16(payload[2:]))
			if size < headerSize || size > len(payload) || !yield(payload[:size]) {
				return
			}
			payload = payload[size:]
		}
	}
}

// Duplex is a connection whose directions end separately.
type Duplex interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Splice carries conn over the stream until both directions have ended, and
// closes it. If either side breaks off, the other's connection is reset.
func (s *Stream) Splice(conn Duplex) error {
	defer conn.Close()
	sent, hungUp := make(chan error, 1), make(chan error, 1)
	go func() {
		err := s.sendAll(conn)
		if err != nil {
			_ = s.conn.Close()
		}
		sent <- err
	}()
	if _, err := io.Copy(conn, s.Reader()); err != nil {
		s.Abandon()
		if tcp, ok := conn.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0)
		}
		return err
	}
	_ = conn.CloseWrite()
	go func() {
		_, _, err := s.Receive()
		hungUp <- err
	}()
	select {
	case err := <-sent:
		return err
	case err := <-hungUp:
		return err
	}
}

func (s *Stream) sendAll(r io.Reader) error {
	for frame := NewFrame(4 << 10); ; {
		n, err := r.Read(frame.Payload())
		if n > 0 {
			if err := s.SendFrame(Data, frame, n); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return s.Send(End, nil)
		}
		if err != nil {
			return err
		}
		if n == len(frame.Payload()) && n < MaxPayload {
			frame = NewFrame(4 * n)
		}
	}
}
