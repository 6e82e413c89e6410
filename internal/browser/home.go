// Package browser leases browsers to a sandbox, as its `tools browser`, and
// keeps the identities that they are signed in with. How a browser's VM is
// started is left to the caller.
package browser

import (
	"context"
	"os"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/secrets"
)

// Home stores the identities and the leases of one SANDBOX_HOME. Any number of processes may use it at once.
type Home struct {
	// Secrets gives the directory, and the key that encrypts the identities.
	Secrets secrets.Store
}

func (h Home) path(names ...string) string {
	return filepath.Join(h.Secrets.Home, "browser", filepath.Join(names...))
}

// lock takes the lock that is held briefly to read the slots, or to change a slot or an identity.
func (h Home) lock(ctx context.Context) (*os.File, error) {
	for _, dir := range []string{"identities", "leases"} {
		if err := os.MkdirAll(h.path(dir), 0o700); err != nil {
			return nil, err
		}
	}
	return flock.Wait(ctx, h.path("lock"), flock.Exclusive, nil)
}
