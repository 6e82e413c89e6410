package boot

import (
	"context"

	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/oci"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
)

// PullOptions say what Pull gets besides what is missing.
type PullOptions struct {
	// Update also replaces what is damaged, or has a newer version at its origin.
	Update bool
	// BootArtifacts takes the kernel and the blank disk that `image push` has put beside a container image.
	BootArtifacts bool
}

// Pull gets all that a sandbox like r needs to start offline.
func (h Host) Pull(ctx context.Context, r state.Record, opts PullOptions) (pulled []store.Artifact, err error) {
	getter := func(update bool) images.Getter {
		return func(ctx context.Context, recipe store.Recipe) (a store.Artifact, err error) {
			if update {
				a, err = h.Cache.Update(ctx, recipe)
			} else {
				a, err = h.Cache.Ensure(ctx, recipe)
			}
			pulled = append(pulled, a)
			return a, err
		}
	}
	image := r.ImageSpec()
	// Whoever updates an image from a registry may have no way to Debian.
	get := getter(opts.Update && r.Settings.Image == "")
	err = h.withLibrary(ctx, r.Settings.Driver, func(library *images.Library, driver string) error {
		library.IsUpdating = opts.Update
		if opts.BootArtifacts && !image.IsProfile() {
			if err := library.PullBootArtifacts(ctx, oci.Ref(image.Base)); err != nil {
				return err
			}
		}
		if _, err := h.findVMM(ctx, driver, library, get); err != nil {
			return err
		}
		if _, err := get(ctx, library.Kernel()); err != nil {
			return err
		}
		if _, err := library.Image(ctx, image, getter(opts.Update)); err != nil {
			return err
		}
		if image.Base == spec.Desktop {
			if _, err := get(ctx, library.NoVNC()); err != nil {
				return err
			}
		}
		if r.Settings.HasDocker() {
			if _, err := get(ctx, library.Docker()); err != nil {
				return err
			}
		}
		_, err := get(ctx, library.BlankDisk(r.Settings.Disk))
		return err
	})
	if err != nil {
		return nil, err
	}
	return pulled, nil
}

// Push puts the image of a sandbox like r into a registry, and returns a reference to exactly that version.
func (h Host) Push(ctx context.Context, r state.Record, to oci.Ref) (pushed oci.Ref, err error) {
	err = h.withLibrary(ctx, r.Settings.Driver, func(library *images.Library, _ string) error {
		image, err := library.Image(ctx, r.ImageSpec(), h.Cache.Ensure)
		if err == nil {
			pushed, err = library.Push(ctx, image, to)
		}
		return err
	})
	return pushed, err
}
