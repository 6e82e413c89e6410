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
	lock, err := m.lockExisting(ctx, name)
	if err != nil {
		return "", err
	}
	defer lock.release()
	if r, err := m.dir(name).read(); err != nil || r.Throwaway {
		return "", errors.Join(err, errThrowaway(r))
	}
	opts.reset, opts.Restart = true, true
	if _, err = m.up(ctx, Target{Name: name, Named: true}, opts, lock); err == nil {
		err = m.mountForUp(ctx, name, opts)
	}
	if err == nil {
		err = m.awaitBoot(ctx, name, opts)
	}
	return m.dir(name).imageDescription(), err
}
