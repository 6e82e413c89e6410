package memorysync

import (
	"context"

	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/spec"
)

// guarded returns the vault's place with a guard that also knows s.Secrets, and
// that writes its warnings to the report.
func (s *Syncer) guarded() (place memory.Place, err error) {
	if place = s.Place; s.Locate != nil {
		place, err = s.Locate()
	}
	place.Env, place.Guard = s.Place.Env, &memory.Guard{Secrets: s.allSecrets, Warn: s.warnUnchecked}
	return place, err
}

func (s *Syncer) open(ctx context.Context) (*memory.Vault, error) {
	place, err := s.guarded()
	if err != nil {
		return nil, err
	}
	return memory.Open(ctx, place)
}

func (s *Syncer) allSecrets(ctx context.Context) (secrets []spec.Secret, err error) {
	if s.Place.Guard != nil {
		secrets, err = s.Place.Guard.Secrets(ctx)
	}
	if s.Secrets != nil {
		secrets = append(secrets, memory.SecretsOf(s.Secrets())...)
	}
	return secrets, err
}

func (s *Syncer) warnUnchecked(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.report.Unchecked != err.Error() {
		s.report.Unchecked = err.Error()
		s.Log.Printf("memory: %q", err)
	}
}
