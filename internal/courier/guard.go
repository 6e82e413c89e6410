package courier

import (
	"context"

	"github.com/sandbox/sandbox/internal/memory"
)

// guarded returns the place with a guard that also knows c.Secrets, and whose
// trouble goes to the report.
func (c *Courier) guarded() memory.Place {
	place := c.Place
	place.Guard = &memory.Guard{Secrets: c.allSecrets, Warn: c.warnUnchecked}
	return place
}

func (c *Courier) allSecrets(ctx context.Context) (secrets []memory.Secret, err error) {
	if c.Place.Guard != nil {
		secrets, err = c.Place.Guard.Secrets(ctx)
	}
	if c.Secrets != nil {
		secrets = append(secrets, memory.SecretsOf(c.Secrets())...)
	}
	return secrets, err
}

func (c *Courier) warnUnchecked(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.report.Unchecked != err.Error() {
		c.report.Unchecked = err.Error()
		c.Log.Printf("memory: %q", err)
	}
}
