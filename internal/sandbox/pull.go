package sandbox

import (
	"context"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/oci"
	"github.com/sandbox/sandbox/internal/images/store"
)

// Pull gets all that a sandbox with these flags needs to start offline. With
// update it also replaces what the origins have newer versions of.
func (m *Manager) Pull(ctx context.Context, flags Settings, update bool) (pulled []store.Artifact, err error) {
	r := record{}
	if r.Settings, err = resolve(flags, config.File{}); err != nil {
		return nil, err
	}
	err = m.withLibrary(ctx, r, func(library *images.Library, driver string) error {
		if declared := r.imageSpec(); !declared.IsProfile() {
			if err := library.PullCompanions(ctx, oci.Ref(declared.Base)); err != nil {
				return err
			}
		}
		pulled, err = m.pull(ctx, library, driver, r, update)
		return err
	})
	return pulled, err
}

// Build is Pull for a new sandbox of project, with its packages and setup.
func (m *Manager) Build(ctx context.Context, project string, opts UpOptions, update bool) (built []store.Artifact, err error) {
	r, err := record{Project: project}.with(opts)
	if err != nil {
		return nil, err
	}
	err = m.withLibrary(ctx, r, func(library *images.Library, driver string) error {
		built, err = m.pull(ctx, library, driver, r, update)
		return err
	})
	return built, err
}

// Push puts the image of project into a registry, and returns a reference to just that version.
func (m *Manager) Push(ctx context.Context, project string, opts UpOptions, to oci.Ref) (pushed oci.Ref, err error) {
	r, err := record{Project: project}.with(opts)
	if err != nil {
		return "", err
	}
	err = m.withLibrary(ctx, r, func(library *images.Library, _ string) error {
		image, err := library.Image(ctx, r.imageSpec(), m.Store.Ensure)
		if err == nil {
			pushed, err = library.Push(ctx, image, to)
		}
		return err
	})
	return pushed, err
}

// withLibrary holds the cache while use makes things in it, with r's driver.
func (m *Manager) withLibrary(ctx context.Context, r record, use func(library *images.Library, driver string) error) error {
	driver, err := m.chooseDriver(r.Settings.Driver)
	if err != nil {
		return err
	}
	hold, err := m.Store.Hold(ctx)
	if err != nil {
		return err
	}
	defer hold.Close()
	return use(m.library(driver), driver)
}

func (m *Manager) pull(ctx context.Context, library *images.Library, driver string, r record, update bool) (pulled []store.Artifact, err error) {
	getter := func(update bool) images.Getter {
		return func(ctx context.Context, recipe store.Recipe) (a store.Artifact, err error) {
			if update {
				a, err = m.Store.Update(ctx, recipe)
			} else {
				a, err = m.Store.Ensure(ctx, recipe)
			}
			pulled = append(pulled, a)
			return a, err
		}
	}
	// Whoever updates an image from a registry may have no way to Debian.
	get := getter(update && r.Settings.Image == "")
	if _, err := findVMM(ctx, driver, library, get); err != nil {
		return nil, err
	}
	if _, err := get(ctx, library.Kernel()); err != nil {
		return nil, err
	}
	if _, err := library.Image(ctx, r.imageSpec(), getter(update)); err != nil {
		return nil, err
	}
	if r.imageSpec().Base == images.Desktop {
		if _, err := get(ctx, library.NoVNC()); err != nil {
			return nil, err
		}
	}
	if _, err := get(ctx, library.BlankDisk(r.Settings.Disk)); err != nil {
		return nil, err
	}
	return pulled, nil
}
