package login

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"sync"
	"time"
)

const (
	// margin is shorter than a harness's own, so that one which runs on the host is the first to renew.
	margin = 2 * time.Minute
	// A guest cannot cause renewals more often than this: by its requests, and by having those rejected.
	retryInterval, rejectionInterval = 10 * time.Second, 5 * time.Minute
	lockTimeout                      = staleAfter + 30*time.Second
)

// Keeper gives out a login's access token, and renews it when that is due.
// Any number of them may share a login with the harness itself.
type Keeper struct {
	Login     Login
	Transport http.RoundTripper

	mu       sync.Mutex
	unsaved  *renewal
	lastTry  time.Time
	failure  error // of the last try
	isClosed bool
}

// Token returns the access token. If a server has rejected one, Token tries for another.
func (k *Keeper) Token(ctx context.Context, rejected string) (string, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.saveRenewal(); err != nil {
		return "", err
	}
	t, _, err := k.Login.read()
	if err != nil || !t.isDue(rejected) {
		return t.access, err
	}
	interval := retryInterval
	if !t.isDue("") && k.failure == nil {
		interval = rejectionInterval
	}
	if time.Since(k.lastTry) >= interval && !k.isClosed {
		k.failure = k.renew(ctx, rejected)
		k.lastTry = time.Now()
		if t, _, err = k.Login.read(); err != nil {
			return "", err
		}
	}
	if t.access == rejected || t.expiresWithin(0) {
		return t.access, k.failure
	}
	return t.access, nil
}

func (t tokens) expiresWithin(while time.Duration) bool {
	return !t.expiry.IsZero() && time.Until(t.expiry) < while
}

func (t tokens) isDue(rejected string) bool { return t.access == rejected || t.expiresWithin(margin) }

func (k *Keeper) renew(ctx context.Context, rejected string) error {
	kind := kinds[k.Login.Name]
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	dir, err := filepath.EvalSymlinks(filepath.Dir(k.Login.File))
	if err != nil {
		return err
	}
	for _, name := range kind.renewalLocks {
		unlock, err := kind.lock(ctx, dir+name)
		if err != nil {
			return fmt.Errorf("the login is not renewed, for want of its lock on the host: %w", err)
		}
		defer unlock()
	}
	// The lock's last holder may have renewed it.
	t, data, err := k.Login.read()
	if err != nil || !t.isDue(rejected) {
		return err
	}
	if t.refresh == "" {
		return k.Login.loggedOut("has a login that cannot be renewed")
	}
	if err := cmp.Or(k.Login.checkWritable(data), ctx.Err()); err != nil {
		return fmt.Errorf("the login is not renewed, since the host could not save it: %w", err)
	}
	r, err := k.Login.requestRenewal(k.Transport, t)
	if err != nil {
		return err
	}
	k.unsaved = &r
	return k.saveRenewal()
}

// saveRenewal keeps a renewal that it cannot save for its next call.
func (k *Keeper) saveRenewal() error {
	if k.unsaved == nil {
		return nil
	}
	if err := k.Login.save(*k.unsaved); err != nil {
		return fmt.Errorf("the renewed login of %s is not saved: %w", kinds[k.Login.Name].title, err)
	}
	k.unsaved = nil
	return nil
}

// Close waits for a renewal that is under way, and allows no other.
func (k *Keeper) Close() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.isClosed = true
	return k.saveRenewal()
}
