package oci

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sandbox/sandbox/internal/hint"
)

const (
	featureType = "application/vnd.devcontainers"
	// MaxFeatureSize bounds the tar of a devcontainer's Feature, which is held in memory.
	MaxFeatureSize = 128 << 20
)

// ReadFeature returns the tar of the devcontainer Feature that r names in a registry.
func (r Ref) ReadFeature(ctx context.Context, via http.RoundTripper) ([]byte, error) {
	artifact, err := r.openRemote(ctx, via)
	if err != nil {
		return nil, explain(err, r)
	}
	if m := artifact.manifest; m.Config.MediaType != featureType || len(m.Layers) == 0 {
		return nil, hint.With(errors.New("that is not a Feature"), "check the name")
	}
	layer, err := artifact.image.LayerByDigest(artifact.manifest.Layers[0].Digest)
	if err != nil {
		return nil, explain(err, r)
	}
	content, err := layer.Uncompressed() // which checks the digest
	if err != nil {
		return nil, explain(err, r)
	}
	defer content.Close()
	archive, err := io.ReadAll(io.LimitReader(content, MaxFeatureSize+1))
	if len(archive) > MaxFeatureSize {
		return nil, hint.With(fmt.Errorf("it has more than %d MiB", MaxFeatureSize>>20), "put it into the image instead")
	}
	return archive, explain(err, r)
}

// WriteArchive writes the image as `docker save` would, under this tag.
func (i *Image) WriteArchive(w io.Writer, tag string) error {
	if i.IsBundle() {
		return hint.With(fmt.Errorf("%s was made by `sandbox image push`, so nothing can be built on it", i.ref), "name a container image")
	}
	ref, err := name.NewTag(tag)
	if err == nil {
		err = tarball.Write(ref, i.image, w)
	}
	if err != nil {
		return i.ref.wrapError(err)
	}
	return nil
}

// OpenArchive reads the one image that a builder has saved at path. Messages call it shownAs.
func OpenArchive(path string, shownAs Ref) (*Image, error) {
	image, err := Ref("").openArchive(path)
	opened := &Image{ref: shownAs, image: image}
	if err == nil {
		err = opened.readConfig()
	}
	if err != nil {
		return nil, fmt.Errorf("what was built from %s: %w", shownAs, err)
	}
	return opened, nil
}
