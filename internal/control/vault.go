package control

import (
	"context"
	"time"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/secrets"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
)

// MemoryTimeout is how long a guest gets to hand over its notes.
const MemoryTimeout = 3 * time.Minute

// GuardVault returns place ready for use in env, with the secrets of home kept out of its history.
// Commands and supervisors both write to vaults, and both go through this.
func GuardVault(place memory.Place, env config.Env, home state.Home, warnf func(string, ...any)) memory.Place {
	place.Guard = &memory.Guard{
		Secrets: func(ctx context.Context) ([]spec.Secret, error) {
			known, err := secrets.Store{Home: string(home), Env: env}.Known(ctx)
			return memory.SecretsOf(known), err
		},
		Warn: func(err error) { warnf("%v", err) },
	}
	place.Env = &env
	return place
}
