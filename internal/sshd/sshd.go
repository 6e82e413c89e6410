// Package sshd is the SSH server behind NAME.sandbox.
//
// It runs on the host, as the client's ProxyCommand, and turns each channel into
// a call to the guest. So nothing listens, the guest holds no key, and a hostile
// guest never speaks SSH to the user's client.
package sshd

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sandbox/sandbox/internal/wire"
)

// maxTunnels leaves most of a sandbox's streams to commands.
const maxTunnels = 128

// Client is what SSH's own protocol does not tell of the client's surroundings.
type Client struct {
	wire.LocalTime
	// TerminalEnv is for the commands that have a terminal.
	TerminalEnv []string
}

// server is one client's connection.
type server struct {
	conn    *ssh.ServerConn
	guest   wire.Opener
	client  Client
	account wire.Account
	tunnels chan struct{} // a semaphore
}

// Serve answers the client at the other end of in and out until it leaves, or
// the sandbox stops. It asks for no credentials: whoever can start this process
// can already run commands in the sandbox.
func Serve(ctx context.Context, in io.Reader, out io.WriteCloser, guest wire.Opener, client Client) error {
	defer context.AfterFunc(ctx, func() { _ = out.Close() })()
	// OpenSSH reports that its output has closed (eow) only to a server that calls itself OpenSSH.
	config := &ssh.ServerConfig{NoClientAuth: true, ServerVersion: "SSH-2.0-OpenSSH_compatible sandbox"}
	// The protocol requires a host key, although a pipe to a child process needs none.
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	signer, err := ssh.NewSignerFromKey(key)
	if err != nil {
		return err
	}
	config.AddHostKey(signer)
	conn, channels, requests, err := ssh.NewServerConn(pipe{in, out}, config)
	if err != nil {
		return fmt.Errorf("greet the SSH client: %w", err)
	}
	defer conn.Close()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	left := errors.New("the client has left")
	go func() {
		_ = conn.Wait()
		cancel(left)
	}()
	// While this call lasts the sandbox is not idle. The call ends when the sandbox stops.
	_, err = wire.Login.Converse(ctx, guest, conn.User(), func(login *wire.Stream) (wire.None, error) {
		account, err := wire.ReceiveData[wire.Account](login)
		if err != nil {
			return wire.None{}, err
		}
		s := &server{conn, guest, client, account, make(chan struct{}, maxTunnels)}
		go s.serveChannels(ctx, channels)
		go s.serveRequests(ctx, requests)
		return wire.Login.Reply(login)
	})
	if errors.Is(err, left) {
		return nil
	}
	return err
}

func (s *server) serveChannels(ctx context.Context, channels <-chan ssh.NewChannel) {
	for c := range channels {
		switch c.ChannelType() {
		case "session":
			go s.session(ctx, c)
		case directTCP, directUnix:
			go s.dial(ctx, c)
		default:
			_ = c.Reject(ssh.UnknownChannelType, "a sandbox has no such channel")
		}
	}
}

// pipe is a pair of standard streams as the net.Conn that package ssh asks for.
type pipe struct {
	io.Reader
	io.WriteCloser
}

func (pipe) LocalAddr() net.Addr              { return &net.UnixAddr{Net: "pipe"} }
func (pipe) RemoteAddr() net.Addr             { return &net.UnixAddr{Net: "pipe"} }
func (pipe) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (pipe) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (pipe) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
