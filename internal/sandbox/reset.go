package sandbox

import (
	"context"
	"errors"
)

// Reset reboots a sandbox on the image that a new one would get, without the
// changes to its system. It returns the description of that image.
//
// Nothing is copied or deleted on the way: the supervisor commits the new drives
// by one rename, and the guest then clears away the old changes.
func (m *Manager) Reset(ctx context.Context, name string, opts UpOptions) (string, error) {
	if err := m.reset(ctx, name, opts); err != nil {
		return "", err
	}
	return m.dir(name).imageDescription(), m.awaitBoot(ctx, name, opts)
}

func (m *Manager) reset(ctx context.Context, name string, opts UpOptions) error {
	lock, err := m.lockExisting(ctx, name)
	if err != nil {
		return err
	}
	defer lock.release()
	if r, err := m.dir(name).read(); err != nil || r.Throwaway {
		return errors.Join(err, errThrowaway(r))
	}
	opts.reset, opts.Restart = true, true
	if _, err := m.up(ctx, Target{Name: name, Named: true}, opts, lock); err != nil {
		return err
	}
	return m.mountForUp(ctx, name, opts)
}
