package images

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/devcontainer"
	"github.com/sandbox/sandbox/internal/images/oci"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

// Spec says what an image is made of. The image is one artifact, whatever the
// number of its layers.
type Spec struct {
	// Base is a profile or an oci.Ref, which may be the path of a Dockerfile.
	Base string `json:"base"`
	Origin
	Additions
}

// Origin says how a base that is not a profile becomes an image.
type Origin struct {
	// Built, if it is set, is the name of the artifact that a builder makes of it; see BuiltName.
	Built string `json:"built,omitempty"`
	// Devcontainer, if it is set, makes it a devcontainer's, whose user becomes the guest's.
	Devcontainer *devcontainer.Users `json:"devcontainer,omitempty"`
}

// Name returns the name of s's artifact. Equivalent specs have the same name.
func (s Spec) Name() string {
	name := s.Base
	switch ref := oci.Ref(s.Base); {
	case s.Built != "":
		name = s.Built
	case s.Devcontainer != nil:
		name = artifactName("oci", ref.Short(), fmt.Sprintf("%s %q", ref.Canonical(), *s.Devcontainer))
	case !s.IsProfile():
		name = artifactName("oci", ref.Short(), ref.Canonical())
	}
	if s.isEmpty() {
		return name
	}
	return "build-" + revision(name, s.id())
}

// IsProfile reports whether s's base is built in.
func (s Spec) IsProfile() bool { return slices.Contains(spec.Profiles, s.Base) }

func (s Spec) String() string { return s.Base + s.describeOrigin() + s.describe() }

func (o Origin) describeOrigin() string {
	switch {
	case o.Devcontainer == nil:
		return ""
	case o.Built != "":
		return " built as a devcontainer"
	case *o.Devcontainer == devcontainer.Users{}:
		return " as a devcontainer"
	}
	return " as a devcontainer for " + cmp.Or(o.Devcontainer.Remote, o.Devcontainer.Container)
}

// artifactName returns a name with a label for people, and a hash that tells it from others with that label.
func artifactName(kind, label, identity string) string {
	plain := func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
			return r
		}
		return '-'
	}
	return fmt.Sprintf("%s-%.20s-%s", kind, strings.Map(plain, strings.ToLower(label)), revision(identity))
}

// Getter is Store.Ensure, Store.Update, or the like.
type Getter = func(context.Context, store.Recipe) (store.Artifact, error)

// Image returns the artifact of s. It calls get to pull or build the image and its base.
func (l *Library) Image(ctx context.Context, s Spec, get Getter) (store.Artifact, error) {
	base, err := l.base(ctx, s, get)
	if err != nil || s.isEmpty() {
		return base, err
	}
	if built, err := s.areBuiltInto(base); built || err != nil {
		return base, err
	}
	return get(ctx, l.extended(s, base))
}

func (l *Library) base(ctx context.Context, s Spec, get Getter) (store.Artifact, error) {
	if s.Built != "" {
		return l.currentBuild(s)
	}
	if !s.IsProfile() {
		return get(ctx, l.container(oci.Ref(s.Base), s.Origin))
	}
	headless, err := get(ctx, l.Headless())
	if err != nil || s.Base == Headless {
		return headless, err
	}
	if s.Base == spec.E2BInterpreter {
		return get(ctx, l.interpreter(headless))
	}
	programs, err := get(ctx, l.desktopPrograms(headless))
	if err != nil {
		return programs, err
	}
	if s.Base == spec.E2BDesktop {
		viewer, err := get(ctx, l.NoVNC())
		if err != nil {
			return viewer, err
		}
		return get(ctx, l.e2bDesktop(programs, viewer))
	}
	return get(ctx, l.desktop(headless, programs))
}

// maxLayers leaves most of a VM's few drives to read-only disks.
const maxLayers = 4

// layerFile names the layers of an image, from 0 up.
func layerFile(i int) string {
	if i == 0 {
		return LayerFile
	}
	return fmt.Sprintf("layer%d.erofs", i)
}

// Layers returns the EROFS files of the image in dir, lowest first.
func Layers(dir string) []string {
	layers := []string{filepath.Join(dir, LayerFile)}
	for len(layers) < maxLayers {
		next := filepath.Join(dir, layerFile(len(layers)))
		if _, err := os.Stat(next); err != nil {
			break
		}
		layers = append(layers, next)
	}
	return slices.Clip(layers)
}

// HasSystemd reports whether the image in dir has systemd.
func HasSystemd(dir string) bool {
	return slices.ContainsFunc(wire.SystemdPaths, func(name string) bool { return readFromImage(Layers(dir), name) != nil })
}
