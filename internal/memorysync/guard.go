package memorysync

import (
	"context"

	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/spec"
)

// guarded returns the vault's place with a guard that also knows c.Secrets, and
// that writes its warnings to the report.
func (c *Syncer) guarded() (place memory.Place, err error) {
	if place = c.Place; c.Locate != nil {
		place, err = c.Locate()
	}
	place.Guard = &memory.Guard{Secrets: c.allSecrets, Warn: c.warnUnchecked}
	return place, err
}

func (c *Syncer) open(ctx context.Context) (*memory.Vault, error) {
	place, err := c.guarded()
	if err != nil {
		return nil, err
	}
	return memory.Open(ctx, place)
}

func (c *Syncer) allSecrets(ctx context.Context) (secrets []spec.Secret, err error) {
	if c.Place.Guard != nil {
		secrets, err = c.Place.Guard.Secrets(ctx)
	}
	if c.Secrets != nil {
		secrets = append(secrets, memory.SecretsOf(c.Secrets())...)
	}
	return secrets, err
}

func (c *Syncer) warnUnchecked(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.report.Unchecked != err.Error() {
		c.report.Unchecked = err.Error()
		c.Log.Printf("memory: %q", err)
	}
}
