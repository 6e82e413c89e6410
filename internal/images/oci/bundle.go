package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/zstd"

	"github.com/sandbox/sandbox/internal/hint"
)

// A bundle is an OCI artifact with one compressed blob for each file, so that
// bundles share what they have in common. Its own media type keeps container
// engines from taking it for an image.
const (
	bundleFamily = "application/vnd.sandbox.image."
	bundleType   = bundleFamily + "v1+json"
	fileType     = "application/vnd.sandbox.file.v1+zstd"
	fileName     = "org.opencontainers.image.title"
)

// Bundle is files to push, and notes about them.
type Bundle struct {
	Files map[string]string // paths on the host, by name
	Notes map[string]string
}

// IsBundle reports whether i was made by Push, rather than being a container image.
func (i *Image) IsBundle() bool {
	return i.manifest != nil && strings.HasPrefix(string(i.manifest.Config.MediaType), bundleFamily)
}

func (i *Image) checkBundle() error {
	switch {
	case !i.IsBundle():
		return nil
	case i.manifest.Config.MediaType != bundleType:
		return hint.With(fmt.Errorf("it was pushed by a newer sandbox (%.100s)", i.manifest.Config.MediaType), "upgrade sandbox")
	case len(i.manifest.Layers) != len(i.diffIDs):
		return errDamaged(errors.New("its files are not those that it lists"))
	}
	return nil
}

// Note returns one of a bundle's notes.
func (i *Image) Note(key string) string { return i.manifest.Annotations[key] }

// ReadFiles is like ReadLayers, for the files of a bundle that pick selects. Their names come from
// the bundle's maker, and are not checked.
func (i *Image) ReadFiles(ctx context.Context, downloads string, progress Progress, pick func(name string) bool, read func(name string, content io.Reader) error) error {
	var blobs []v1.Descriptor
	var hashes []v1.Hash
	for n, blob := range i.manifest.Layers {
		if pick(blob.Annotations[fileName]) {
			blobs, hashes = append(blobs, blob), append(hashes, i.diffIDs[n])
		}
	}
	files, err := i.download(ctx, blobs, downloads, progress)
	if err != nil {
		return i.ref.wrapError(err)
	}
	for n, open := range files {
		name := blobs[n].Annotations[fileName]
		if err := readChecked(ctx, open, hashes[n], func(content io.Reader) error { return read(name, content) }); err != nil {
			return i.ref.wrapError(errDamaged(fmt.Errorf("%.200s: %w", name, err)))
		}
	}
	return nil
}

// CheckRemote is like Check, but accepts only a reference to a registry.
func (r Ref) CheckRemote() error {
	_, err := r.remote()
	return err
}

// Push puts b into a registry as r, and returns a reference to just that
// version. It needs room in the directory scratch for b's files.
func (r Ref) Push(ctx context.Context, via http.RoundTripper, b Bundle, scratch string, progress Progress) (Ref, error) {
	ref, err := r.remote()
	if err != nil {
		return "", err
	}
	image, err := b.pack(ctx, scratch, progress)
	if err != nil {
		return "", err
	}
	_, finish := progress("Pushing "+string(r), 0)
	defer finish()
	if err := remote.Write(ref, image, options(ctx, via)...); err != nil {
		return "", r.wrapError(err)
	}
	digest, err := image.Digest()
	return Ref(ref.Context().Digest(digest.String()).Name()), err
}

func (b Bundle) pack(ctx context.Context, scratch string, progress Progress) (v1.Image, error) {
	advance, finish := progress("Compressing the image", int64(len(b.Files)))
	defer finish()
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: platform.OS, Architecture: platform.Architecture, RootFS: v1.RootFS{Type: "layers"}})
	if err != nil {
		return nil, err
	}
	for n, name := range slices.Sorted(maps.Keys(b.Files)) {
		compressed := filepath.Join(scratch, fmt.Sprint(n))
		if err := compress(ctx, b.Files[name], compressed); err != nil {
			return nil, err
		}
		layer, err := tarball.LayerFromFile(compressed, tarball.WithMediaType(fileType))
		if err != nil {
			return nil, err
		}
		if image, err = mutate.Append(image, mutate.Addendum{Layer: layer, Annotations: map[string]string{fileName: name}}); err != nil {
			return nil, err
		}
		advance(1)
	}
	image = mutate.ConfigMediaType(mutate.MediaType(image, types.OCIManifestSchema1), bundleType)
	return mutate.Annotations(image, b.Notes).(v1.Image), nil
}

func compress(ctx context.Context, from, to string) error {
	plain, err := os.Open(from)
	if err != nil {
		return err
	}
	defer plain.Close()
	f, err := os.Create(to)
	if err != nil {
		return err
	}
	w, err := zstd.NewWriter(f)
	if err == nil {
		_, err = io.Copy(w, interruptible{ctx, plain})
		err = cmp.Or(err, w.Close())
	}
	return cmp.Or(err, f.Close())
}
