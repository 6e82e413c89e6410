package images

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/gateway/mirrors"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images/debian"
	"github.com/sandbox/sandbox/internal/images/rootfs"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

// Additions are the packages and commands that a builder VM applies on top of an image.
type Additions struct {
	// Packages are names of Debian packages.
	Packages []string `json:"packages,omitempty"`
	// Setup is shell commands, which run as root once the packages are installed.
	Setup []string `json:"setup,omitempty"`

	// These are for a profile. fill adds files before the builder starts.
	fill           func(*rootfs.Tree) error
	compilesLazily bool
}

// additionsFile, in an image's artifact, says what its top layer was built from.
const additionsFile = "additions.json"

// buildDisk equals the default disk size, so that a builder needs no blank disk of its own.
const buildDisk = 256 * spec.GiB

func (a Additions) isEmpty() bool { return len(a.Packages)+len(a.Setup) == 0 }

func (a Additions) id() string {
	return fmt.Sprintf("%q %q", slices.Compact(slices.Sorted(slices.Values(a.Packages))), a.Setup)
}

func (a Additions) describe() string {
	var text string
	if len(a.Packages) > 0 {
		text = " + " + strings.Join(a.Packages, " ")
	}
	if len(a.Setup) > 0 {
		text += " + setup " + revision(a.Setup...)[:6]
	}
	return text
}

// areBuiltInto reports whether image was built with exactly these additions, as one that a
// teammate has pushed may be.
func (a Additions) areBuiltInto(image store.Artifact) (bool, error) {
	built, err := readOptionalJSON[Additions](image.Path(additionsFile))
	return built.id() == a.id(), err
}

// readOptionalJSON reads a JSON file that an image need not have. The file has no version of its
// own: that of the image's manifest covers it.
func readOptionalJSON[T Additions | mirrors.Set](path string) (note T, err error) {
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &note)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return note, hint.With(fmt.Errorf("%s is damaged: %w", path, err), "run `sandbox doctor`")
	}
	return note, nil
}

// extended returns the recipe of base with one more layer. It shares base's files through hard links.
func (l *Library) extended(s Spec, base store.Artifact) store.Recipe {
	return store.Recipe{Name: s.Name(), Revision: revision(base.Digest, installScript), Plan: func(ctx context.Context) (store.Plan, error) {
		below := Layers(base.Dir)
		if len(below) == maxLayers {
			err := fmt.Errorf("%s has %d layers, and there is room for no more", s.Base, maxLayers)
			return store.Plan{}, hint.With(err, "build on the image that it was built on")
		}
		packages, err := l.missingPackages(ctx, s, below)
		build := func(ctx context.Context, out, scratch string) error {
			if err := linkInto(out, below...); err != nil {
				return err
			}
			if err := durable.WriteJSON(filepath.Join(out, additionsFile), s.Additions); err != nil {
				return err
			}
			return l.buildLayer(ctx, s, base, packages, out, scratch)
		}
		return store.Plan{Source: debian.Fingerprint(packages), Description: base.Description + s.describe(), Build: build}, err
	}}
}

func (l *Library) buildLayer(ctx context.Context, s Spec, base store.Artifact, packages []debian.Package, out, scratch string) error {
	tree, err := rootfs.New(scratch)
	if err != nil {
		return err
	}
	defer tree.Close()
	below, unpacked := Layers(base.Dir), filepath.Join(scratch, LayerFile)
	staged, err := l.stagePackages(ctx, s, packages, tree, below, scratch)
	if err != nil {
		return err
	}
	if s.fill != nil {
		if err := s.fill(tree); err != nil {
			return err
		}
	}
	if err := tree.WriteEROFS(ctx, unpacked); err != nil {
		return err
	}
	m, err := l.bootOnDisk(ctx, append(below, unpacked), staged.disk, scratch)
	if err != nil {
		return err
	}
	defer m.Kill()
	if err := l.addTo(ctx, m, staged, s.Additions); err != nil {
		return err
	}
	_, finish := l.Progress("Saving the layer", 0)
	defer finish()
	if err := saveChanges(ctx, m, tree, staged.isBelow, filepath.Join(out, layerFile(len(below)))); err != nil {
		return fmt.Errorf("save the layer: %w", err)
	}
	// The tools of a third party's image are not run. AllMirrors reads their files.
	reported := mirrors.Set{}
	if s.IsProfile() {
		if reported, err = queryMirrors(ctx, m); err != nil {
			return err
		}
	} else if len(packages) > 0 {
		reported[mirrors.Debian] = l.guestMirrors()
	}
	inherited, err := Mirrors(base.Dir)
	if err != nil {
		return err
	}
	return durable.WriteJSON(filepath.Join(out, mirrorsFile), reported.Over(inherited))
}

// bootOnDisk boots a builder whose changes need not fit in its RAM, with debs at packagesDir.
func (l *Library) bootOnDisk(ctx context.Context, layers []string, debs, scratch string) (*machine.Machine, error) {
	blank, err := l.Store.Ensure(ctx, l.BlankDisk(buildDisk))
	if err != nil {
		return nil, err
	}
	b, err := l.newBuilder(ctx, scratch)
	if err != nil {
		return nil, err
	}
	if err := WriteDisk(blank, b.disk()); err != nil {
		return nil, err
	}
	_, finish := l.Progress("Starting a builder VM", 0)
	defer finish()
	c := b.config(append(layers, debs))
	c.Mounts, c.Volatile = wire.Mounts{ReadOnly: []string{packagesDir}, ScratchOnDisk: true}, true
	return machine.Boot(ctx, b.driver, c)
}

func (l *Library) addTo(ctx context.Context, m *machine.Machine, packages stagedPackages, a Additions) error {
	script := installScript
	if a.compilesLazily && l.IsEmulated {
		script = skipCompiling + script
	}
	if steps := packages.unpacked + 2*packages.forApt; steps > 0 {
		advance, finish := l.Progress("Installing packages in the builder VM", steps)
		err := runDpkg(ctx, m, script, advance, "Unpacking ", "Setting up ")
		if finish(); err != nil {
			return hint.With(fmt.Errorf("install the packages: %w", err), "leave the one that fails out of %s; a builder has no network", config.FileName)
		}
	}
	for _, command := range a.Setup {
		_, finish := l.Progress(fmt.Sprintf("Running %.60q", command), 0)
		err := m.Script(ctx, command, nil)
		if finish(); err != nil {
			return hint.With(fmt.Errorf("setup %.100q: %w", command, err), "correct it in %s; it runs in /bin/sh, without the network or the project", config.FileName)
		}
	}
	return nil
}

// saveChanges adds what has changed in a builder to tree, its top layer, and writes that at path.
func saveChanges(ctx context.Context, m *machine.Machine, tree *rootfs.Tree, isBelow func(name string) bool, path string) error {
	_, err := wire.Changes.Converse(ctx, m.Open, wire.None{}, func(s *wire.Stream) (wire.None, error) {
		return wire.None{}, tree.AddChanges(s.Reader(), isBelow)
	})
	if err != nil {
		return err
	}
	return tree.WriteEROFS(ctx, path)
}
