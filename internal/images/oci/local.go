package oci

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sandbox/sandbox/internal/hint"
)

// tagAnnotation names an image in a layout's index.
const tagAnnotation = "org.opencontainers.image.ref.name"

// Stamp returns a string that changes when the layout or archive at r's Path does, or "" if there is none.
func (r Ref) Stamp() string {
	info, err := os.Stat(r.Path())
	if err == nil && info.IsDir() {
		info, err = os.Stat(filepath.Join(r.Path(), "index.json"))
	}
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Size(), "@", info.ModTime().UnixNano())
}

func (r Ref) openLocal() (*Image, error) {
	info, err := os.Stat(r.Path())
	if err != nil {
		return nil, err
	}
	open := func() (v1.Image, error) { return r.openArchive(r.Path()) }
	if info.IsDir() {
		open = r.openLayout
	}
	image, err := open()
	if err != nil {
		return nil, err
	}
	// Use the configuration's digest: an archive has no manifest, and making one would compress every layer.
	id, err := image.ConfigName()
	return &Image{Digest: id.String(), ref: r, image: image}, err
}

func (r Ref) openArchive(path string) (v1.Image, error) {
	open := func() (io.ReadCloser, error) { return openDecompressed(path) }
	all, err := tarball.LoadManifest(open)
	if err != nil {
		return nil, err
	}
	var tags []string
	for _, image := range all {
		tags = append(tags, image.RepoTags...)
	}
	if r.Tag() == "" && len(all) == 1 {
		return tarball.Image(open, nil)
	}
	tag, err := name.NewTag(r.Tag())
	if err != nil || !slices.ContainsFunc(tags, func(t string) bool { return Ref(t).Canonical() == tag.Name() }) {
		return nil, r.errAmbiguous(tags)
	}
	return tarball.Image(open, &tag)
}

func (r Ref) openLayout() (v1.Image, error) {
	index, err := layout.ImageIndexFromPath(r.Path())
	if err != nil {
		return nil, err
	}
	// An entry may be another index, of one image for each platform.
	for tag, depth := r.Tag(), 0; depth < 4; tag, depth = "", depth+1 {
		entry, err := r.choose(index, tag)
		if err != nil {
			return nil, err
		}
		if !entry.MediaType.IsIndex() {
			return index.Image(entry.Digest)
		}
		if index, err = index.ImageIndex(entry.Digest); err != nil {
			return nil, err
		}
	}
	return nil, errors.New("its indexes lead to no image")
}

// choose returns the one entry for this platform that has the tag, if one is given.
func (r Ref) choose(index v1.ImageIndex, tag string) (v1.Descriptor, error) {
	manifest, err := index.IndexManifest()
	if err != nil {
		return v1.Descriptor{}, err
	}
	var tags []string
	var fitting []v1.Descriptor
	for _, entry := range manifest.Manifests {
		if entry.Platform != nil && !entry.Platform.Satisfies(platform) {
			continue
		}
		if tags = append(tags, entry.Annotations[tagAnnotation]); tag == "" || tag == entry.Annotations[tagAnnotation] {
			fitting = append(fitting, entry)
		}
	}
	switch {
	case len(tags) == 0:
		return v1.Descriptor{}, errPlatform("other platforms")
	case len(fitting) == 0 || slices.ContainsFunc(fitting, func(d v1.Descriptor) bool { return d.Digest != fitting[0].Digest }):
		return v1.Descriptor{}, r.errAmbiguous(tags)
	}
	return fitting[0], nil
}

func (r Ref) errAmbiguous(tags []string) error {
	err := errors.New("it holds several images")
	if r.Tag() != "" {
		err = fmt.Errorf("it holds no image tagged %q", r.Tag())
	}
	return hint.With(err, "name one as %s:TAG; its tags are: %.500s", r.Path(), strings.Join(tags, " "))
}
