package sandbox

import (
	"context"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
)

// ReplaceGrants puts network in the place of the flags for hosts, secrets and logins that the sandbox
// remembers. The sandbox keeps its published ports, and is not started.
func (s *Sandbox) ReplaceGrants(ctx context.Context, network spec.Network) error {
	return s.withRecord(ctx, func(old state.Record, _ state.Lock) error {
		now := old
		network.Ports = old.Flags.Network.Ports
		now.Flags.Network = network
		want, _, err := s.m.resolve(ctx, now, UpOptions{})
		if err != nil {
			return err
		}
		now.Tools, now.Settings = want.Tools, old.Settings.WithLive(want.Settings)
		switch s.probe(ctx) {
		case control.Unresponsive:
			return s.client().ErrUnresponsive()
		case control.Running:
			return s.reconfigure(ctx, old, now)
		default:
			return s.dir.Update(old, now)
		}
	})
}
