package images

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/images/oci"
	"github.com/sandbox/sandbox/internal/images/rootfs"
	"github.com/sandbox/sandbox/internal/images/store"
)

// containerRevision must change whenever the output of adapt does.
const containerRevision = "2"

// container returns the recipe of the image that ref names. An image in a file is converted again
// when the file changes. One in a registry is converted again only on an update, so that it works
// offline.
func (l *Library) container(ref oci.Ref, origin Origin) store.Recipe {
	plan := func(ctx context.Context) (store.Plan, error) {
		image, err := l.open(ctx, ref)
		if err != nil {
			return store.Plan{}, err
		}
		build := func(ctx context.Context, out, scratch string) error {
			if image.IsBundle() {
				return l.unbundle(ctx, image, imagePart, out)
			}
			return l.convert(ctx, image, out, scratch, func(tree *rootfs.Tree) error { return adaptDevcontainer(tree, image.Config, origin.Devcontainer, nil) })
		}
		return store.Plan{Source: image.Digest, Description: fmt.Sprintf("%s (%.19s)%s", ref, image.Digest, origin.describeOrigin()), Build: build}, nil
	}
	return store.Recipe{Name: Spec{Base: string(ref), Origin: origin}.Name(), Revision: revision(containerRevision, ref.Stamp()), Plan: plan}
}

func (l *Library) open(ctx context.Context, ref oci.Ref) (*oci.Image, error) {
	_, finish := l.Progress("Looking up "+string(ref), 0)
	defer finish()
	return ref.Open(ctx, l.Transport)
}

// convert flattens the layers into one, since a VM has too few drives to give each its own.
// edit gets the files as the image has them.
func (l *Library) convert(ctx context.Context, image *oci.Image, out, scratch string, edit func(*rootfs.Tree) error) error {
	tree, err := rootfs.New(scratch)
	if err != nil {
		return err
	}
	defer tree.Close()
	if err := image.ReadLayers(ctx, l.Store.Downloads(), l.Progress, tree.ApplyLayer); err != nil {
		return err
	}
	if err := cmp.Or(edit(tree), adapt(tree, image.Config)); err != nil {
		return fmt.Errorf("prepare the image for booting: %w", err)
	}
	_, finish := l.Progress("Writing the image", 0)
	defer finish()
	return tree.WriteEROFS(ctx, filepath.Join(out, LayerFile))
}
