package sandbox

import (
	"context"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/images/store"
)

// Pull gets all that a sandbox with these flags needs to start offline. With
// update it also replaces what the origins have newer versions of.
func (m *Manager) Pull(ctx context.Context, flags Settings, update bool) ([]store.Artifact, error) {
	settings, err := resolve(flags, config.File{})
	if err != nil {
		return nil, err
	}
	driver, err := m.chooseDriver(settings.Driver)
	if err != nil {
		return nil, err
	}
	hold, err := m.Store.Hold(ctx)
	if err != nil {
		return nil, err
	}
	defer hold.Close()

	var pulled []store.Artifact
	get := func(ctx context.Context, r store.Recipe) (a store.Artifact, err error) {
		if update {
			a, err = m.Store.Update(ctx, r)
		} else {
			a, err = m.Store.Ensure(ctx, r)
		}
		pulled = append(pulled, a)
		return a, err
	}
	library := m.library(driver)
	if _, err := findVMM(ctx, driver, library, get); err != nil {
		return nil, err
	}
	for _, r := range []store.Recipe{library.Kernel(), library.Headless(), library.BlankDisk(settings.Disk)} {
		if _, err := get(ctx, r); err != nil {
			return nil, err
		}
	}
	return pulled, nil
}
