package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/secrets"
	"github.com/sandbox/sandbox/internal/spec"
)

func (m *Manager) secrets() secrets.Store { return secrets.Store{Home: string(m.Home), Env: m.Env} }

// Secrets lists the stored secrets, without their values.
func (m *Manager) Secrets() ([]secrets.Entry, error) { return m.secrets().List() }

// ValueReader asks the user for the value of a secret.
type ValueReader func(ctx context.Context, name string) (string, error)

// SetSecret stores a secret, or where to get it. Without hosts, one that is set again keeps its own.
// It returns what it has stored, and the running sandboxes that have been given the new value.
func (m *Manager) SetSecret(ctx context.Context, entry secrets.Entry, read ValueReader) (_ secrets.Entry, renewed []string, err error) {
	if err := spec.CheckSecretName(entry.Name); err != nil {
		return secrets.Entry{}, nil, errcode.Usage.Wrap(err)
	}
	if entry.Hosts, err = secretHosts(entry.Hosts); err != nil {
		return secrets.Entry{}, nil, errcode.Usage.Wrap(err)
	}
	// The store would find these too, but only after the user has typed the value.
	switch _, err := m.secrets().Get(entry.Name); {
	case err == nil:
	case !errors.Is(err, secrets.ErrNotFound):
		return secrets.Entry{}, nil, err
	case len(entry.Hosts) == 0:
		return secrets.Entry{}, nil, errcode.Usage.Wrap(secrets.NeedsHost(entry.Name))
	}
	var value string
	if entry.Source == secrets.Stored {
		if value, err = read(ctx, entry.Name); err != nil {
			return secrets.Entry{}, nil, err
		}
	}
	if entry, err = m.secrets().Set(ctx, entry, value); err != nil {
		return secrets.Entry{}, nil, err
	}
	renewed, err = m.renewSecret(ctx, entry.Name)
	return entry, renewed, err
}

// RemoveSecret forgets a secret, and takes it from the running sandboxes that it returns.
func (m *Manager) RemoveSecret(ctx context.Context, name string) (isRemoved bool, renewed []string, err error) {
	if err := spec.CheckSecretName(name); err != nil {
		return false, nil, errcode.Usage.Wrap(err)
	}
	if err = m.secrets().Remove(name); errors.Is(err, secrets.ErrNotFound) {
		err = hint.With(err, "`sandbox secret ls` lists them all")
	}
	if err != nil {
		return false, nil, err
	}
	renewed, err = m.renewSecret(ctx, name)
	return true, renewed, err
}

// secretHosts checks the hosts that a secret may be sent to, and puts them in their usual form.
func secretHosts(texts []string) (hosts []string, _ error) {
	for _, text := range texts {
		pattern, err := policy.ParsePattern(text)
		if err != nil {
			return nil, err
		}
		if pattern.Name == "" {
			return nil, hint.With(usagef("a secret goes to a name, and %s is an address", text),
				"give the name on the server's certificate, or host.sandbox.internal:PORT for a port of this machine")
		}
		if err := pattern.CheckAllowable(); err != nil {
			return nil, err
		}
		if host := pattern.String(); !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return hosts, nil
}

// describeSecret leaves out the value.
func (m *Manager) describeSecret(name string) (spec.Secret, error) {
	stored, err := m.secrets().Get(name)
	secret := spec.Secret{Name: name, InQuery: stored.InQuery}
	for _, text := range stored.Hosts {
		host, err := policy.ParsePattern(text)
		if err != nil {
			return secret, fmt.Errorf("the secret %s: %w", name, err)
		}
		secret.Hosts = append(secret.Hosts, host)
	}
	return secret, err
}

func (m *Manager) fetchSecret(ctx context.Context, name string) (spec.Secret, error) {
	secret, err := m.describeSecret(name)
	if err == nil {
		secret.Value, err = m.secrets().Value(ctx, name)
	}
	return secret, err
}

// renewSecret gives the running sandboxes that use a secret its present value,
// or takes it from them if it has none. It returns their names.
func (m *Manager) renewSecret(ctx context.Context, name string) (renewed []string, err error) {
	users := slices.DeleteFunc(m.All(), func(s *Sandbox) bool {
		r, _ := s.dir.Read()
		return !slices.Contains(append(r.ToolSecrets(), r.GuestSecrets()...), name) || !s.dir.HasSupervisor()
	})
	if len(users) == 0 {
		return nil, nil
	}
	secret, err := m.fetchSecret(ctx, name)
	if err != nil {
		secret = spec.Secret{Name: name}
	}
	if errors.Is(err, secrets.ErrNotFound) {
		err = nil
	}
	for _, s := range users {
		isRunning, failure := s.ifRunning(ctx, func() error {
			_, err := control.RenewSecret.Call(ctx, s.dial, secret)
			return err
		})
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s keeps the old value: %w", s.Name(), failure))
		} else if isRunning {
			renewed = append(renewed, s.Name())
		}
	}
	return renewed, err
}
