package guest

import (
	"errors"
	"io"
	"io/fs"
	"log"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"

	"github.com/sandbox/sandbox/internal/splice"
	"github.com/sandbox/sandbox/internal/wire"
)

// network is the guest's end of the gateway. It enforces nothing.
type network struct {
	mu          sync.Mutex
	tun         *tun
	env         []string
	credentials net.Listener
	changed     func() // hears of a new env
	setUpDocker func(wire.DockerSetup)
}

func (n *network) offer(services wire.Mux) {
	wire.Network.Handle(services, n.configure)
	wire.Packets.Handle(services, func(s *wire.Stream, _ wire.None) (wire.None, error) {
		n.mu.Lock()
		t := n.tun
		n.mu.Unlock()
		if t == nil {
			return wire.None{}, errors.New("the network is not configured")
		}
		return wire.None{}, t.carry(s)
	})
	wire.Connect.Handle(services, connect)
}

func (n *network) environment() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.env
}

func (n *network) configure(s *wire.Stream, req wire.NetworkRequest) (reply wire.NetworkReply, err error) {
	var roots strings.Builder
	if req.RootsFollow {
		if _, err := io.Copy(&roots, s.Reader()); err != nil {
			return reply, err
		}
	}
	defer n.changed()
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.tun == nil {
		if n.tun, err = openTun(); err != nil {
			return reply, err
		}
		if err := errors.Join(setUpGit(), keepSettingsInSudo()); err != nil {
			log.Print(err)
		}
	}
	n.env = append(trustEnv(bundleFile), req.Env...)
	reply.NeedsRoots, err = trust(req, roots.String())
	if req.Credentials && n.credentials == nil {
		err = errors.Join(err, n.passOnCredentials())
	}
	// A full disk must not keep out the user who comes to clean it up.
	if err = errors.Join(err, useGatewayDNS(), writePathScript(req.Env)); !req.Offline && !reply.NeedsRoots {
		err = errors.Join(err, writeSettingsFiles(req.Files), ownStores.start(req.RootsDigest+req.Authority))
	}
	if err != nil {
		log.Print(err)
	}
	if req.Docker != nil && !reply.NeedsRoots {
		n.setUpDocker(*req.Docker)
	}
	return reply, nil
}

func useGatewayDNS() error {
	const name = "/etc/resolv.conf"
	if info, err := os.Lstat(name); err == nil && info.Mode().Type() == fs.ModeSymlink {
		_ = os.Remove(name) // it points to a resolver that the image expects to be running
	}
	return rewrite(name, func(string) string { return "nameserver " + wire.GatewayAddr.String() + "\n" })
}

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

func tcpAddr(addr netip.Addr, port uint16) *net.TCPAddr {
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, port))
}

func (n *network) passOnCredentials() error {
	listener, err := net.ListenTCP("tcp", tcpAddr(loopback, wire.CredentialsPort))
	if err != nil {
		return err
	}
	n.credentials = listener
	go func() {
		for {
			client, err := listener.AcceptTCP()
			if err != nil {
				log.Print(err)
				return
			}
			go func() {
				defer client.Close()
				if gateway, err := net.DialTCP("tcp", nil, tcpAddr(wire.GatewayAddr, wire.CredentialsPort)); err == nil {
					_ = splice.Join(client, gateway)
				}
			}()
		}
	}()
	return nil
}

func connect(s *wire.Stream, port uint16) (wire.None, error) {
	conn, err := dialOwn(port)
	if err != nil {
		return wire.None{}, err
	}
	return wire.None{}, s.Splice(conn)
}

// dialOwn finds a server whichever of the guest's addresses it listens on.
func dialOwn(port uint16) (*net.TCPConn, error) {
	conn, err := net.DialTCP("tcp", nil, tcpAddr(loopback, port))
	if err != nil {
		return dialListener(port)
	}
	return conn, nil
}

// dialListener connects to a server that listens on some address other than loopback.
func dialListener(port uint16) (*net.TCPConn, error) {
	addrs := []netip.Addr{netip.IPv6Loopback()}
	for _, socket := range tcpSockets() {
		if socket.local.Port() == port && socket.remote.Port() == 0 {
			addrs = append(addrs, socket.local.Addr())
		}
	}
	var err error
	for _, addr := range addrs {
		var conn *net.TCPConn
		if conn, err = net.DialTCP("tcp", nil, tcpAddr(addr, port)); err == nil {
			return conn, nil
		}
	}
	return nil, err
}
