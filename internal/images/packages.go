package images

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/erofs/go-erofs"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images/debian"
	"github.com/sandbox/sandbox/internal/images/rootfs"
)

// packagesDir is where a builder finds the packages that the host has fetched.
const packagesDir = "/run/sandbox/packages"

// installScript adds packages to a working system. Unlike the base image's build it uses apt,
// which handles ordering, conflicts and diversions.
const installScript = `export DEBIAN_FRONTEND=noninteractive LC_ALL=C
apt-get install --yes --no-install-recommends -o Dpkg::Use-Pty=0 -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= \
	-o Dpkg::Options::=--force-unsafe-io -o Dpkg::Options::=--force-confold ` + packagesDir + `/*.deb
rm -f /var/cache/debconf/*-old /var/lib/dpkg/*-old /var/log/*.log /var/log/apt/*`

// missingPackages returns the packages that the system in layers lacks for s.
func (l *Library) missingPackages(ctx context.Context, s Spec, layers []string) ([]debian.Package, error) {
	if len(s.Packages) == 0 {
		return nil, nil
	}
	release, status := readFromImage(layers, "usr/lib/os-release"), readFromImage(layers, "var/lib/dpkg/status")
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

// readFromImage returns a file of the topmost layer that has it, or nil.
func readFromImage(layers []string, name string) []byte {
	const limit = 64 << 20
	read := func(layer string) ([]byte, error) {
		f, err := os.Open(layer)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		files, err := erofs.Open(f)
		if err != nil {
			return nil, err
		}
		content, err := files.Open(name)
		if err != nil {
			return nil, err
		}
		defer content.Close()
		return io.ReadAll(io.LimitReader(content, limit))
	}
	for _, layer := range slices.Backward(layers) {
		if data, err := read(layer); err == nil {
			return data
		}
	}
	return nil
}

// packPackages downloads packages into a disk at path.
func (l *Library) packPackages(ctx context.Context, packages []debian.Package, path string) error {
	return rootfs.Build(ctx, path, filepath.Dir(path), func(tree *rootfs.Tree) error {
		if len(packages) == 0 {
			return nil
		}
		return l.pull(ctx, "packages", packages, packageAdder(tree, "/"))
	})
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
