package images

import (
	"archive/tar"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images/debian"
	"github.com/sandbox/sandbox/internal/images/rootfs"
)

const (
	// packagesDir is where a builder finds the packages that the host has fetched.
	packagesDir = "/run/sandbox/packages"
	statusFile  = "/var/lib/dpkg/status"
)

// installScript adds packages to a working system. Unlike the base image's build it uses apt,
// which handles ordering, conflicts and diversions. apt also sets up what the host has unpacked.
// That may depend on the files, which apt accepts only if it is given a name too, such as its own.
const installScript = `export DEBIAN_FRONTEND=noninteractive LC_ALL=C
set -- ` + packagesDir + `/*.deb
[ -e "$1" ] || shift
apt-get install --yes --no-install-recommends -o Dpkg::Use-Pty=0 -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= \
	-o Dpkg::Options::=--force-unsafe-io -o Dpkg::Options::=--force-confold apt "$@"
rm -f /var/cache/debconf/*-old /var/lib/dpkg/*-old /var/log/*.log /var/log/apt/*`

// missingPackages returns the packages that the system in layers lacks for s.
func (l *Library) missingPackages(ctx context.Context, s Spec, layers []string) ([]debian.Package, error) {
	if len(s.Packages) == 0 {
		return nil, nil
	}
	release, status := readFromImage(layers, "/usr/lib/os-release"), readFromImage(layers, statusFile)
	if len(status) == 0 || !slices.Contains(strings.Fields(string(release)), "VERSION_CODENAME="+debian.Suite) {
		err := fmt.Errorf("packages come from Debian %s, and %s is another system", debian.Suite, s.Base)
		return nil, hint.With(err, "put them into the image itself, and remove them from %s", config.FileName)
	}
	index, err := l.packages(ctx)
	if err != nil {
		return nil, err
	}
	return index.Missing(status, s.Packages)
}

// stagedPackages says how the packages of a layer reach its builder.
type stagedPackages struct {
	// unpacked counts those that are in the layer's tree already, and forApt those on the disk.
	unpacked, forApt int64
	disk             string
	// isBelow reports whether the image below the layer may have a file.
	isBelow func(name string) bool
}

// stagePackages downloads packages. It unpacks into tree those for which that is safe, since dpkg
// starts several programs for each, which is slow under emulation. The others go onto a disk, for apt.
func (l *Library) stagePackages(ctx context.Context, s Spec, packages []debian.Package, tree *rootfs.Tree, below []string, scratch string) (stagedPackages, error) {
	staged := stagedPackages{disk: filepath.Join(scratch, "packages.erofs"), isBelow: func(string) bool { return true }}
	admit, unpacker := func(string) (bool, error) { return false, nil }, unpackerOver(below, tree)
	// Only a profile's dpkg is known to leave out the same files as the unpacker.
	if s.IsProfile() && len(packages) > 0 && !l.index.HasConflict(readFromImage(below, statusFile), packages) {
		screen, err := newScreen(below)
		if err != nil {
			return staged, err
		}
		admit, staged.isBelow = screen.Admit, screen.IsBelow
	}
	var unpacked atomic.Int64
	err := rootfs.Build(ctx, staged.disk, scratch, func(disk *rootfs.Tree) error {
		if len(packages) == 0 {
			return nil
		}
		return l.pull(ctx, "packages", packages, func(file string) error {
			switch ok, err := admit(file); {
			case err != nil:
				return err
			case ok:
				unpacked.Add(1)
				return unpacker.Unpack(file)
			default:
				return packageAdder(disk, "/")(file)
			}
		})
	})
	staged.unpacked, staged.forApt = unpacked.Load(), int64(len(packages))-unpacked.Load()
	if err == nil && staged.unpacked > 0 {
		err = unpacker.Finish()
	}
	return staged, err
}

// unpackerOver returns the unpacker of a layer over a profile.
func unpackerOver(below []string, tree *rootfs.Tree) *debian.Unpacker {
	return &debian.Unpacker{Tree: tree, Omit: isOmitted, Below: func(name string) []byte { return readFromImage(below, name) }}
}

func newScreen(below []string) (*debian.Screen, error) {
	screen := debian.NewScreen(func(name string) []byte { return readFromImage(below, name) })
	for _, layer := range below {
		if err := withLayer(layer, screen.AddLayer); err != nil {
			return nil, err
		}
	}
	return screen, nil
}

// packageAdder returns a function that copies a downloaded package into dir of tree.
func packageAdder(tree *rootfs.Tree, dir string) func(file string) error {
	return func(file string) error {
		f, err := os.Open(file)
		if err != nil {
			return err
		}
		defer f.Close()
		info, err := f.Stat()
		if err != nil {
			return err
		}
		return tree.Add(&tar.Header{Typeflag: tar.TypeReg, Name: dir + info.Name() + ".deb", Size: info.Size(), Mode: 0o644, ModTime: info.ModTime()}, f)
	}
}
