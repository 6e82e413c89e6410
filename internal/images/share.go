package images

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images/oci"
	"github.com/sandbox/sandbox/internal/images/store"
)

// A pushed image is a bundle with a directory for the image, and one for each of its boot
// artifacts. The VMM is left out, since it runs on the host.
const imagePart = "image"

// Limits on what each part of a bundle can put into the cache.
const (
	maxPartFiles = 64
	maxPartBytes = 64 << 30
)

// These return the keys of a bundle's notes about a boot artifact.
func revisionNote(name string) string    { return "sandbox." + name + ".revision" }
func descriptionNote(name string) string { return "sandbox." + name + ".description" }

// bootArtifacts returns the recipes of what a sandbox needs besides its image, and otherwise gets from Debian.
func (l *Library) bootArtifacts() []store.Recipe {
	return []store.Recipe{l.Kernel(), l.BlankDisk(buildDisk)}
}

// Push puts image and its boot artifacts into a registry, and returns a reference to exactly that
// version. The caller has a Hold.
func (l *Library) Push(ctx context.Context, image store.Artifact, to oci.Ref) (oci.Ref, error) {
	bundle := oci.Bundle{Files: map[string]string{}, Notes: map[string]string{"org.opencontainers.image.description": image.Description}}
	parts := map[string]store.Artifact{imagePart: image}
	for _, r := range l.bootArtifacts() {
		a, err := l.Store.Ensure(ctx, r)
		if err != nil {
			return "", err
		}
		parts[a.Name], bundle.Notes[revisionNote(a.Name)], bundle.Notes[descriptionNote(a.Name)] = a, a.Recipe, a.Description
	}
	for part, a := range parts {
		if err := a.Verify(); err != nil {
			return "", hint.With(err, "run `sandbox image rm %s`, then repeat the command", a.Name)
		}
		for _, f := range a.Files {
			if name := path.Join(part, f.Path); isBundled(name) {
				bundle.Files[name] = a.Path(f.Path)
			}
		}
	}
	if err := os.MkdirAll(l.Store.Scratch(""), 0o700); err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp(l.Store.Scratch(""), "push-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	return to.Push(ctx, l.Transport, bundle, scratch, l.Progress)
}

// isBundled reports whether a bundle may hold name. An image's list of mirrors is left out, since
// it would let the image's maker add to the allow-list of whoever runs it.
func isBundled(name string) bool {
	file, isImage := strings.CutPrefix(name, imagePart+"/")
	return fs.ValidPath(name) && (!isImage || file == additionsFile || path.Ext(file) == ".erofs")
}

// PullBootArtifacts takes the kernel and the blank disk from a pushed image, if the cache lacks them.
// They then serve every sandbox, so ref must come from the user and not from a project's
// configuration.
func (l *Library) PullBootArtifacts(ctx context.Context, ref oci.Ref) error {
	if ref.Path() != "" {
		return nil
	}
	open := sync.OnceValues(func() (*oci.Image, error) { return l.open(ctx, ref) })
	for _, r := range l.bootArtifacts() {
		if cached, err := l.Store.Current(r.Name); err == nil && cached.Recipe == r.Revision {
			continue
		}
		image, err := open()
		if err != nil {
			return err
		}
		// Another release's kernel may lack a module that this one needs.
		if !image.IsBundle() || image.Note(revisionNote(r.Name)) != r.Revision {
			continue
		}
		// This Source differs from Debian's, so an update replaces the artifact with Debian's.
		r.Plan = func(context.Context) (store.Plan, error) {
			build := func(ctx context.Context, out, _ string) error { return l.unbundle(ctx, image, r.Name, out) }
			return store.Plan{Source: image.Digest, Description: fmt.Sprintf("%.60s, from %s", image.Note(descriptionNote(r.Name)), ref), Build: build}, nil
		}
		if _, err := l.Store.Ensure(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// unbundle writes the files of one part to the directory out.
func (l *Library) unbundle(ctx context.Context, image *oci.Image, part, out string) error {
	files, room := 0, &io.LimitedReader{N: maxPartBytes}
	pick := func(name string) bool { return isBundled(name) && strings.HasPrefix(name, part+"/") }
	err := image.ReadFiles(ctx, l.Store.Downloads(), l.Progress, pick, func(name string, content io.Reader) error {
		room.R = content
		if files++; files <= maxPartFiles {
			if err := writeFile(filepath.Join(out, strings.TrimPrefix(name, part)), room, 0o644); err != nil || room.N > 0 {
				return err
			}
		}
		return errors.New("it is more than an image can hold")
	})
	if err == nil && files == 0 {
		err = hint.With(fmt.Errorf("what was pushed has no %s", part), "push it again with `sandbox image push`")
	}
	return err
}
