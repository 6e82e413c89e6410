package guest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/pkg/sftp"

	"github.com/sandbox/sandbox/internal/wire"
)

const tunnelTimeout = 30 * time.Second

// offerSSH adds what the host's SSH server needs beside Exec.
func offerSSH(services wire.Mux, self func() ([]string, error)) {
	// The C resolver would load the image's libraries into this process.
	net.DefaultResolver.PreferGo = true
	wire.Login.Handle(services, func(s *wire.Stream, user string) (wire.None, error) {
		who, err := lookUp(user)
		if err != nil {
			return wire.None{}, err
		}
		command, err := self()
		if err != nil {
			return wire.None{}, err
		}
		if _, err := os.Stat(who.home); err != nil {
			who.home = "/"
		}
		account := wire.Account{Home: who.home, Shell: who.shell, SFTP: slices.Concat(command, []string{wire.SFTPRole})}
		if err = wire.SendJSON(s, wire.Data, account); err == nil {
			_, _, err = s.Receive()
		}
		return wire.None{}, err
	})
	t := &tunnels{listeners: map[wire.Endpoint]net.Listener{}}
	wire.TunnelDial.Handle(services, dialTunnel)
	wire.TunnelListen.Handle(services, t.listen)
	wire.TunnelAccept.Handle(services, t.accept)
}

// ServeSFTP is the main function of wire.SFTPRole.
func ServeSFTP() int {
	server, err := sftp.NewServer(struct {
		io.Reader
		io.WriteCloser
	}{os.Stdin, os.Stdout})
	if err == nil {
		err = server.Serve()
	}
	if err != nil {
		log.Print("sftp: ", err)
		return 1
	}
	return 0
}

// tunnels holds the sockets that listen for remote forwards.
type tunnels struct {
	mu        sync.Mutex
	listeners map[wire.Endpoint]net.Listener
}

func socketOf(e wire.Endpoint) (network, address string) {
	if e.Path != "" {
		return "unix", e.Path
	}
	return "tcp", net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port)))
}

func endpointOf(addr net.Addr) wire.Endpoint {
	if tcp, ok := addr.(*net.TCPAddr); ok {
		return wire.Endpoint{Host: tcp.IP.String(), Port: uint16(tcp.Port)}
	}
	return wire.Endpoint{Path: addr.String()}
}

func dialTunnel(s *wire.Stream, to wire.Endpoint) (wire.None, error) {
	network, address := socketOf(to)
	conn, err := net.DialTimeout(network, address, tunnelTimeout)
	if err != nil {
		return wire.None{}, err
	}
	return spliceTunnel(s, conn)
}

func spliceTunnel(s *wire.Stream, conn net.Conn) (wire.None, error) {
	if err := wire.SendJSON(s, wire.Data, endpointOf(conn.RemoteAddr())); err != nil {
		return wire.None{}, errors.Join(err, conn.Close())
	}
	return wire.None{}, s.Splice(conn.(wire.Duplex))
}

func (t *tunnels) listen(s *wire.Stream, req wire.ListenRequest) (wire.None, error) {
	listener, err := net.Listen(socketOf(req.Endpoint))
	if err != nil {
		return wire.None{}, err
	}
	defer listener.Close()
	if req.Path != "" {
		who, err := lookUp(req.User)
		if err := cmp.Or(err, os.Chmod(req.Path, 0o600), os.Lchown(req.Path, int(who.credential.Uid), int(who.credential.Gid))); err != nil {
			return wire.None{}, err
		}
	}
	bound := endpointOf(listener.Addr())
	t.mu.Lock()
	t.listeners[bound] = listener
	t.mu.Unlock()
	if err = wire.SendJSON(s, wire.Data, bound); err == nil {
		_, _, err = s.Receive()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.listeners, bound)
	return wire.None{}, err
}

func (t *tunnels) accept(s *wire.Stream, at wire.Endpoint) (wire.None, error) {
	t.mu.Lock()
	listener := t.listeners[at]
	t.mu.Unlock()
	if listener == nil {
		return wire.None{}, fmt.Errorf("nothing listens at %v", at)
	}
	conn, err := listener.Accept()
	if err != nil {
		return wire.None{}, err
	}
	return spliceTunnel(s, conn)
}
