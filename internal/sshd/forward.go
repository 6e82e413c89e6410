package sshd

import (
	"context"
	"math"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/sandbox/sandbox/internal/ui"
	"github.com/sandbox/sandbox/internal/wire"
)

// The names of RFC 4254, section 7, and OpenSSH's counterparts for Unix sockets.
const (
	directTCP     = "direct-tcpip"
	directUnix    = "direct-streamlocal@openssh.com"
	forwardTCP    = "tcpip-forward"
	forwardUnix   = "streamlocal-forward@openssh.com"
	forwardedTCP  = "forwarded-tcpip"
	forwardedUnix = "forwarded-streamlocal@openssh.com"
	cancelPrefix  = "cancel-"
)

// parseEndpoint reads the address with which all of those messages begin.
func parseEndpoint(message []byte, isUnix bool) (wire.Endpoint, bool) {
	if isUnix {
		var m struct {
			Path string
			Rest []byte `ssh:"rest"`
		}
		err := ssh.Unmarshal(message, &m)
		return wire.Endpoint{Path: m.Path}, err == nil && m.Path != ""
	}
	var m struct {
		Host string
		Port uint32
		Rest []byte `ssh:"rest"`
	}
	err := ssh.Unmarshal(message, &m)
	return wire.Endpoint{Host: m.Host, Port: uint16(m.Port)}, err == nil && m.Port <= math.MaxUint16
}

// dial serves one connection of a local or dynamic forward.
func (s *server) dial(ctx context.Context, c ssh.NewChannel) {
	to, ok := parseEndpoint(c.ExtraData(), c.ChannelType() == directUnix)
	if !ok {
		_ = c.Reject(ssh.ConnectionFailed, "malformed address")
		return
	}
	select {
	case s.tunnels <- struct{}{}:
		defer func() { <-s.tunnels }()
	default:
		_ = c.Reject(ssh.ResourceShortage, "too many forwarded connections")
		return
	}
	_, err := wire.TunnelDial.Converse(ctx, s.guest, to, func(call *wire.Stream) (wire.None, error) {
		if _, err := wire.ReceiveData[wire.Endpoint](call); err != nil {
			return wire.None{}, err
		}
		if channel, requests, err := c.Accept(); err == nil {
			splice(call, channel, requests)
		}
		return wire.None{}, nil
	})
	if err != nil && ctx.Err() == nil {
		_ = c.Reject(ssh.ConnectionFailed, ui.Clean(err.Error()))
	}
}

func splice(call *wire.Stream, channel ssh.Channel, requests <-chan *ssh.Request) {
	go ssh.DiscardRequests(requests)
	_ = call.Splice(channel) // SSH can report only that the channel closed, not why
}

// serveRequests starts and ends remote forwards. Replies must be in order.
func (s *server) serveRequests(ctx context.Context, requests <-chan *ssh.Request) {
	forwards := map[wire.Endpoint]func(){}
	for r := range requests {
		kind, cancels := strings.CutPrefix(r.Type, cancelPrefix)
		at, ok := parseEndpoint(r.Payload, kind == forwardUnix)
		var reply []byte
		switch stop := forwards[at]; {
		case !ok || kind != forwardTCP && kind != forwardUnix || cancels != (stop != nil):
			ok = false
		case cancels:
			stop()
			delete(forwards, at)
		default:
			bound, stop, err := s.listen(ctx, at)
			if ok = err == nil; !ok {
				break
			}
			if kind == forwardTCP && at.Port == 0 {
				at.Port, reply = bound.Port, ssh.Marshal(struct{ Port uint32 }{uint32(bound.Port)})
			}
			forwards[at] = stop
			// The client must know the port before it is offered a connection to it.
			_ = r.Reply(true, reply)
			go s.acceptAll(ctx, bound, at)
			continue
		}
		_ = r.Reply(ok, nil)
	}
}

// listen binds a socket in the guest. When stop returns, the address is free.
func (s *server) listen(ctx context.Context, at wire.Endpoint) (bound wire.Endpoint, stop func(), err error) {
	type listening struct {
		call  *wire.Stream
		bound wire.Endpoint
	}
	began, failed, ended := make(chan listening, 1), make(chan error, 1), make(chan struct{})
	go func() {
		defer close(ended)
		request := wire.ListenRequest{Endpoint: at, User: s.conn.User()}
		_, err := wire.TunnelListen.Converse(ctx, s.guest, request, func(call *wire.Stream) (wire.None, error) {
			bound, err := wire.ReceiveData[wire.Endpoint](call)
			if err != nil {
				return wire.None{}, err
			}
			began <- listening{call, bound}
			return wire.TunnelListen.Reply(call)
		})
		if err != nil {
			failed <- err
		}
	}()
	select {
	case l := <-began:
		return l.bound, func() {
			_ = l.call.Send(wire.End, nil)
			<-ended
		}, nil
	case err := <-failed:
		return bound, nil, err
	}
}

// acceptAll passes on the connections to a bound socket until that is closed. It
// names the forward as the client did, so the guest cannot choose another.
func (s *server) acceptAll(ctx context.Context, bound, asked wire.Endpoint) {
	for accepted := make(chan bool, 1); ; {
		select {
		case s.tunnels <- struct{}{}:
		case <-ctx.Done():
			return
		}
		go func() {
			defer func() { <-s.tunnels }()
			_, err := wire.TunnelAccept.Converse(ctx, s.guest, bound, func(call *wire.Stream) (wire.None, error) {
				peer, err := wire.ReceiveData[wire.Endpoint](call)
				if err != nil {
					return wire.None{}, err
				}
				accepted <- true
				if channel, requests, err := s.conn.OpenChannel(forwarded(asked, peer)); err == nil {
					splice(call, channel, requests)
				}
				return wire.None{}, nil
			})
			if err != nil && ctx.Err() == nil {
				accepted <- false
			}
		}()
		select {
		case more := <-accepted:
			if !more {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// forwarded returns the type and the data of the channel for a connection from peer.
func forwarded(at, peer wire.Endpoint) (string, []byte) {
	if at.Path != "" {
		return forwardedUnix, ssh.Marshal(struct{ Path, Reserved string }{Path: at.Path})
	}
	return forwardedTCP, ssh.Marshal(struct {
		Host     string
		Port     uint32
		PeerHost string
		PeerPort uint32
	}{at.Host, uint32(at.Port), "127.0.0.1", uint32(peer.Port)})
}
