package images

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/sandbox/sandbox/internal/devcontainer"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images/oci"
	"github.com/sandbox/sandbox/internal/images/rootfs"
	"github.com/sandbox/sandbox/internal/images/store"
)

const builtKind = "built"

// inputsFile has the Inputs of an image that a builder has made.
const inputsFile = "/etc/sandbox/inputs.json"

// BuiltName returns the name of an image that a builder makes. It stays the same when the inputs change.
func BuiltName(label string, identity ...string) string {
	return artifactName(builtKind, label, fmt.Sprintf("%q", identity))
}

// IsBuilt reports whether a builder has made a. Its Source is then the folder that it was made from.
func IsBuilt(a store.Artifact) bool { return strings.HasPrefix(a.Name, builtKind+"-") }

// Inputs identify what a builder has made an image from.
type Inputs struct {
	// Digest covers the settings, the Dockerfile and the files that it names.
	Digest string `json:"digest"`
	// Context, if it is set, covers all files. The base image's ONBUILD lines may have copied any.
	Context string `json:"context,omitempty"`
}

// InputsOf returns the Inputs of the image in dir, which are zero unless a builder has made it.
func InputsOf(dir string) (inputs Inputs) {
	_ = json.Unmarshal(readFromImage(Layers(dir), inputsFile), &inputs)
	return inputs
}

// Build is a job for a builder.
type Build struct {
	Spec Spec
	// Folder is where its files are, and Digest that of its Inputs.
	Folder, Digest string
	// Run writes the image to the file archive, as `docker save` does. It may use scratch as it likes.
	Run func(ctx context.Context, archive, scratch string) (BuildResult, error)
}

// BuildResult is what a builder has learnt.
type BuildResult struct {
	Inputs Inputs
	// Features is the metadata of those that it has installed.
	Features []devcontainer.Metadata
}

// Built returns the recipe of b's image. It is volatile, or each edit would leave a whole image behind.
func (l *Library) Built(b Build) store.Recipe {
	build := func(ctx context.Context, out, scratch string) error {
		archive := filepath.Join(scratch, "image.tar")
		result, err := b.Run(ctx, archive, scratch)
		if err != nil {
			return err
		}
		image, err := oci.OpenArchive(archive, oci.Ref(b.Spec.Base))
		if err != nil {
			return err
		}
		return l.convert(ctx, image, out, scratch, func(tree *rootfs.Tree) error {
			inputs, err := json.Marshal(result.Inputs)
			return cmp.Or(err, tree.Edit(inputsFile, 0o644, replaceWith(string(inputs))), adaptDevcontainer(tree, image.Config, b.Spec.Devcontainer, result.Features))
		})
	}
	return store.Recipe{Name: b.Spec.Built, Revision: revision(containerRevision, b.Digest), Volatile: true, Plan: func(context.Context) (store.Plan, error) {
		return store.Plan{Source: b.Folder, Description: fmt.Sprintf("%s (%.12s)%s", b.Spec.Base, b.Digest, b.Spec.describeOrigin()), Build: build}, nil
	}}
}

// currentBuild returns what Built has last made for s.
func (l *Library) currentBuild(s Spec) (store.Artifact, error) {
	image, err := l.Store.Current(s.Built)
	if err != nil {
		return image, hint.With(fmt.Errorf("another command is building %s anew, or has removed it", s.Base), "repeat this one")
	}
	return image, nil
}
