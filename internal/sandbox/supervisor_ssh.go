package sandbox

import "github.com/sandbox/sandbox/internal/wire"

// relaySSH passes on the calls that package sshd makes beside Exec.
func relaySSH(services wire.Mux, guest wire.Opener) {
	wire.Login.Relay(services, guest)
	wire.TunnelDial.Relay(services, guest)
	wire.TunnelListen.Relay(services, guest)
	wire.TunnelAccept.Relay(services, guest)
}
