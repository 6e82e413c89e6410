package boot

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/state"
)

// layersPrefix begins the name of a builder's disk, which has the layers of its earlier builds.
const layersPrefix = "layers-"

// EnsureBase returns r's image without its packages and setup. build is required for one that a builder makes.
func (h Host) EnsureBase(ctx context.Context, r state.Record, build images.Build) (base store.Artifact, err error) {
	err = h.withLibrary(ctx, r.Settings.Driver, func(library *images.Library, _ string) error {
		want := r.ImageSpec()
		if want.Additions = (images.Additions{}); want.Built != "" {
			base, err = h.Cache.Ensure(ctx, library.Built(build))
		} else {
			base, err = library.Image(ctx, want, h.Cache.Ensure)
		}
		return err
	})
	return base, err
}

// HasLayers reports whether a builder of this image has left its disk.
func (h Host) HasLayers(image string) bool {
	_, err := h.Cache.Current(layersPrefix + image)
	return err == nil
}

// FindLayers returns the disk that the last builder of image has left, if that was one like r.
func (h Host) FindLayers(ctx context.Context, r state.Record, image string) (store.Artifact, error) {
	system, err := h.identifySystem(ctx, r)
	if a, missing := h.Cache.Current(layersPrefix + image); err == nil && missing == nil && a.Recipe == shortDigest(system) && !a.Touched() {
		return a, nil
	}
	return store.Artifact{}, err
}

// SaveLayers keeps the disk of the builder r for the next build of image.
func (h Host) SaveLayers(ctx context.Context, r state.Record, image images.Spec, disk *os.File) error {
	defer h.Report.Spin("Saving the builder's layers")()
	system, err := h.identifySystem(ctx, r)
	if err != nil {
		return err
	}
	h.Cache.Drop(layersPrefix + image.Built)
	_, err = h.Cache.Ensure(ctx, store.Recipe{Name: layersPrefix + image.Built, Revision: shortDigest(system), Volatile: true, Plan: func(context.Context) (store.Plan, error) {
		pack := func(_ context.Context, out, _ string) error { return images.PackOpenDisk(disk, out) }
		return store.Plan{Description: "the layer cache of " + image.Base, Build: pack}, nil
	}})
	return err
}

// isStaleBuild reports whether a is a layer cache, or an image whose Dockerfile's folder has gone.
func isStaleBuild(a store.Artifact) bool {
	if !images.IsBuilt(a) {
		return strings.HasPrefix(a.Name, layersPrefix)
	}
	_, err := os.Stat(a.Source)
	return errors.Is(err, fs.ErrNotExist)
}
