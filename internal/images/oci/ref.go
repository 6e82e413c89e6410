// Package oci reads container images from registries, OCI layouts and `docker
// save` archives, and carries sandbox's own images through a registry.
package oci

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/sandbox/sandbox/internal/hint"
)

// Ref names an image: in a registry, as Docker would, or as PATH[:TAG].
type Ref string

// Path returns the layout or archive that r is in, or "" for a registry. Only the spelling
// decides, so that a stray file cannot pass for an image in a registry.
func (r Ref) Path() string {
	path, _, _ := strings.Cut(string(r), ":")
	first, _, _ := strings.Cut(path, "/")
	if r.IsArchive() || slices.Contains([]string{"", ".", "..", "~"}, first) {
		return path
	}
	return ""
}

// IsArchive reports whether r is spelt as a file from `docker save`.
func (r Ref) IsArchive() bool {
	path, _, _ := strings.Cut(string(r), ":")
	return strings.HasSuffix(path, ".tar") || strings.HasSuffix(path, ".tar.gz") || strings.HasSuffix(path, ".tgz")
}

// Tag returns the tag that selects one of the images at Path.
func (r Ref) Tag() string {
	_, tag, _ := strings.Cut(string(r), ":")
	return tag
}

// Resolve returns r with its path, if it has one, made absolute by abs.
func (r Ref) Resolve(abs func(path string) string) Ref {
	if path := r.Path(); path != "" {
		return Ref(abs(path)) + r[len(path):]
	}
	return r
}

// Check says what is wrong with the spelling of r, if anything.
func (r Ref) Check() error {
	if r.Path() != "" {
		return nil
	}
	_, err := r.remote()
	return err
}

func (r Ref) remote() (name.Reference, error) {
	ref, err := name.ParseReference(string(r))
	if err != nil || r.Path() != "" {
		return nil, hint.With(fmt.Errorf("%q is not a reference to an image in a registry", r), "write it as in ubuntu:24.04 or registry.example.com/team/app:v1; a path starts with ./")
	}
	return ref, nil
}

// Canonical returns a form that is the same for all spellings of one reference.
func (r Ref) Canonical() string {
	if ref, err := r.remote(); err == nil {
		return ref.Name()
	}
	return string(r)
}

// Short returns the last part of r's repository or path.
func (r Ref) Short() string {
	if ref, err := r.remote(); err == nil {
		return filepath.Base(ref.Context().RepositoryStr())
	}
	return filepath.Base(r.Path())
}
