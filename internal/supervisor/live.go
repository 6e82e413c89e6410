package supervisor

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

// tellTimeout is how long a guest gets to take note of a change.
const tellTimeout = 20 * time.Second

// offerLive offers the calls that change a sandbox while it runs.
func (s *supervisor) offerLive(services wire.Mux) {
	control.Apply.Handle(services, func(_ *wire.Stream, live control.Live) (wire.None, error) {
		if err := s.apply(func(next *control.Live) { *next = live }); err != nil {
			return wire.None{}, err
		}
		s.tellGuest(live)
		return wire.None{}, nil
	})
	control.RenewSecret.Handle(services, func(_ *wire.Stream, secret spec.Secret) (wire.None, error) {
		if err := s.apply(func(next *control.Live) { next.Secrets = []spec.Secret{secret} }); err != nil {
			return wire.None{}, err
		}
		live := *s.live.Load()
		live.Harness = nil // which the guest has already
		s.tellGuest(live)  // its git knows the secret's hosts
		return wire.None{}, nil
	})
	control.HeldSecrets.Handle(services, func(*wire.Stream, wire.None) (names []string, _ error) {
		for _, secret := range s.live.Load().Secrets {
			names = append(names, secret.Name)
		}
		return names, nil
	})
}

// tellGuest passes on a change that apply has made.
func (s *supervisor) tellGuest(live control.Live) {
	ctx, cancel := context.WithTimeout(s.life, tellTimeout)
	defer cancel()
	for _, f := range s.features {
		_ = f.TellGuest(ctx, live) // the change is in force, and must be recorded
	}
}

// apply puts in force what change makes of the present settings. Secrets that it
// does not give keep their values, for as long as the settings name them.
func (s *supervisor) apply(change func(next *control.Live)) error {
	s.applying.Lock()
	defer s.applying.Unlock()
	old := s.live.Load()
	next := *old
	change(&next)
	next.Secrets = slices.Concat(next.Secrets, old.Secrets)
	next.Secrets = next.SecretsNamed(slices.Concat(next.Record.GuestSecrets(), next.Record.ToolSecrets()))
	if err := s.publish(next); err != nil {
		return err
	}
	for _, f := range s.features {
		if err := f.Apply(s.life, next); err != nil {
			return errors.Join(err, s.publish(*old))
		}
	}
	s.live.Store(&next)
	return nil
}

// publish opens the ports of live, and closes the others. If one cannot be opened, nothing changes.
func (s *supervisor) publish(live control.Live) error {
	err := s.ports.Set(spec.Values(live.Record.Settings.Network.Ports))
	return hint.With(errcode.PortInUse.Wrap(err), "free it, or choose another, as in 8080:3000; `sandbox port rm` forgets one")
}

// guestSecrets returns the secrets that the guest may use through the gateway now.
func (s *supervisor) guestSecrets() []spec.Secret { return s.live.Load().GuestSecrets() }
