package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images/store"
)

// Fork makes running copies of a sandbox as it is now, without its snapshots.
// They owe the source nothing afterwards.
func (m *Manager) Fork(ctx context.Context, source string, names []string, opts UpOptions) error {
	opts.asIs = true
	err := m.fork(ctx, source, names, opts)
	for _, name := range names {
		if err == nil {
			err = m.awaitBoot(ctx, name, opts)
		}
	}
	return err
}

func (m *Manager) fork(ctx context.Context, source string, names []string, opts UpOptions) error {
	lock, err := m.lockExisting(ctx, source)
	if err != nil {
		return err
	}
	defer lock.release()
	for _, name := range names {
		if err := m.checkFree(name); err != nil {
			return err
		}
	}
	d := m.dir(source)
	r, err := d.read()
	if err != nil {
		return err
	}
	defer m.Report.Spin("Forking " + source)()
	defer os.RemoveAll(string(d.draft()))
	if err := d.capture(ctx); err != nil {
		return fmt.Errorf("save %s: %w", source, err)
	}
	var forks errgroup.Group
	forks.SetLimit(4)
	for _, name := range names {
		forks.Go(func() error { return m.forkOne(ctx, d, r.copyNamed(name), opts) })
	}
	return forks.Wait()
}

func (m *Manager) checkFree(name string) error {
	if m.exists(name) {
		return hint.With(fmt.Errorf("there is already a sandbox named %q", name), "choose another name, or first run `sandbox rm %s`", name)
	}
	return nil
}

func (m *Manager) forkOne(ctx context.Context, source dir, r record, opts UpOptions) error {
	lock, err := m.lock(ctx, r.Name)
	if err != nil {
		return err
	}
	defer lock.release()
	if err := m.checkFree(r.Name); err != nil {
		return err
	}
	err = m.stage(r, func(staging dir, r record) (record, error) {
		entries, err := os.ReadDir(string(source))
		for _, entry := range entries {
			if pinned, loadErr := store.Load(source.file(entry.Name())); loadErr == nil {
				_, pinErr := pinned.Pin(staging.file(filepath.Base(pinned.Dir)), m.copies())
				err = errors.Join(err, pinErr)
			}
		}
		_ = os.Link(source.authority(), staging.authority()) // or it gets a new one
		return r, errors.Join(err, staging.live().copy(source.draft()))
	})
	if err == nil {
		_, err = m.up(ctx, Target{Name: r.Name, Named: true}, opts, lock)
	}
	return err
}
