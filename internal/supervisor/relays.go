package supervisor

import (
	"context"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/wire"
)

// relays is the feature that passes a command's calls on to the guest, unread.
type relays struct{ base }

func (r *relays) Start(_ context.Context, _ control.Live, services wire.Mux) error {
	guest := r.s.openActive
	wire.Exec.Relay(services, guest)
	wire.Attach.Relay(services, guest)
	wire.Kill.Relay(services, guest)
	wire.Processes.Relay(services, r.s.machine.Open) // to look is no activity
	wire.AwaitAgent.Relay(services, guest)
	wire.Put.Relay(services, guest)
	wire.Get.Relay(services, guest)
	wire.Booted.Relay(services, guest)
	wire.E2B.Relay(services, guest)
	wire.RelayWorkspace(services, guest)
	wire.RelayFiles(services, guest)
	// Package sshd makes these.
	wire.Login.Relay(services, guest)
	wire.TunnelDial.Relay(services, guest)
	wire.TunnelListen.Relay(services, guest)
	wire.TunnelAccept.Relay(services, guest)
	return nil
}
