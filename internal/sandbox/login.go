package sandbox

import (
	"errors"
	"slices"

	"github.com/sandbox/sandbox/internal/harness"
	"github.com/sandbox/sandbox/internal/login"
	"github.com/sandbox/sandbox/internal/secrets"
	"github.com/sandbox/sandbox/internal/state"
)

// loginOf returns the login of r's harness if that is among r's secrets, and else nil. A stored secret of its name comes first.
func (m *Manager) loginOf(r state.Record) (*login.Login, error) {
	names := slices.DeleteFunc(login.Names(), func(name string) bool { return !slices.Contains(r.GuestSecrets(), name) })
	if len(names) == 0 || !r.HasHarness() {
		return nil, nil
	}
	preset, err := harness.Load(m.Env, r.Settings.Agent)
	if err != nil || !slices.Contains(names, preset.Login.Secret) {
		return nil, err
	}
	if _, err := m.secrets().Get(preset.Login.Secret); !errors.Is(err, secrets.ErrNotFound) {
		return nil, err
	}
	return new(preset.HostLogin(m.Env)), nil
}
