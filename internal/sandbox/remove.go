package sandbox

import (
	"context"
	"errors"
	"io/fs"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/workspace"
)

// Remove stops a sandbox and deletes it.
func (m *Manager) Remove(ctx context.Context, name string, leave Leave) (store.Removal, error) {
	m.sweep()
	lock, err := m.lockExisting(ctx, name)
	if err != nil {
		return store.Removal{}, err
	}
	defer lock.release()
	r, _ := m.dir(name).read()
	if err := m.stopAndSave(ctx, name, stopRequest{Discard: true, NoSave: leave.NoSave}, lock); err != nil {
		return store.Removal{}, err
	}
	removal, err := m.dir(name).discard()
	if errors.Is(err, fs.ErrNotExist) {
		removal, err = store.Removal{What: name}, nil // a throwaway removes itself
	}
	if err != nil {
		return removal, err
	}
	return removal, m.pushMemory(ctx, r.Memory, leave)
}

// Unapplied returns the work that would go with a sandbox. One that does not
// run is started to find out, without a network, and so is not left running.
func (m *Manager) Unapplied(ctx context.Context, name string) (work workspace.Work, err error) {
	lock, err := m.lockExisting(ctx, name)
	if err != nil {
		return work, err
	}
	defer lock.release()
	d := m.dir(name)
	r, err := d.read()
	if err != nil || r.Project == "" {
		return work, nil // one that cannot be read must still go
	}
	// Settings that are not trusted hide nothing, which can only add to the answer.
	file, _ := config.Load(r.Project)
	w := m.workspace(r, file)
	if !w.HasBaseline() {
		return work, nil
	}
	state, _ := d.probe(ctx)
	if state == Unresponsive {
		return work, errors.New("it does not answer")
	}
	if state != Running {
		if err := errors.Join(d.waitGone(ctx), m.revive(ctx, r, lock)); err != nil {
			return work, err
		}
	}
	work, err = w.Unapplied(ctx)
	switch ctx := context.WithoutCancel(ctx); {
	case state == Stopped:
		err = errors.Join(err, m.stop(ctx, name, stopRequest{}))
	case state == Suspended && (err != nil || !work.IsEmpty()): // or else it is about to go
		err = errors.Join(err, d.suspend(ctx, Running))
	}
	return work, err
}
