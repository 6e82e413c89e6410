package sandbox

import (
	"context"

	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/secrets"
	"github.com/sandbox/sandbox/internal/spec"
)

func (m *Manager) guarded(place memory.Place) memory.Place {
	return Guarded(place, m.Home, m.Report.Warnf)
}

// Vault returns the place of a sandbox's memory, guarded. It has no Dir if there is none.
func (m *Manager) Vault(name string) (memory.Place, error) {
	r, err := m.dir(name).read()
	return m.guarded(r.Memory), err
}

// Guarded returns place with the secrets of home kept out of its history.
func Guarded(place memory.Place, home string, warnf func(string, ...any)) memory.Place {
	place.Guard = &memory.Guard{
		Secrets: func(ctx context.Context) ([]spec.Secret, error) {
			known, err := secrets.Store{Home: home}.Known(ctx)
			return memory.SecretsOf(known), err
		},
		Warn: func(err error) { warnf("%v", err) },
	}
	return place
}
