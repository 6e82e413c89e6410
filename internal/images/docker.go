package images

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"path"
	"path/filepath"
	"slices"

	"github.com/sandbox/sandbox/internal/elfdeps"
	"github.com/sandbox/sandbox/internal/images/debian"
	"github.com/sandbox/sandbox/internal/images/rootfs"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/vm/qemu"
	"github.com/sandbox/sandbox/internal/wire"
)

var (
	dockerPackages = []string{"docker.io", "docker-cli", "docker-buildx", "docker-compose"}
	dockerPrograms = []string{
		"dockerd", "docker", "docker-init", "docker-proxy", "containerd", "containerd-shim-runc-v2", "runc",
		"xtables-nft-multi", "docker-buildx", "docker-compose",
	}
	iptablesNames = []string{"iptables", "iptables-save", "iptables-restore", "ip6tables", "ip6tables-save", "ip6tables-restore"}
)

// Docker returns the recipe of a read-only disk for wire.DockerDir. It has Debian's programs with
// their own libraries, so that it needs no builder and suits any image.
func (l *Library) Docker() store.Recipe {
	inputs := revision("1", fmt.Sprint(dockerPackages, dockerPrograms, iptablesNames))
	return store.Recipe{Name: "docker", Revision: inputs, Plan: func(ctx context.Context) (store.Plan, error) {
		index, err := l.packages(ctx)
		if err != nil {
			return store.Plan{}, err
		}
		packages, err := index.Resolve(dockerPackages...)
		if err != nil {
			return store.Plan{}, err
		}
		main, err := index.Package(dockerPackages[0])
		build := func(ctx context.Context, out, scratch string) error {
			all, err := l.unpack(ctx, "Docker", packages, scratch)
			if err != nil {
				return err
			}
			defer all.Close()
			return rootfs.Build(ctx, filepath.Join(out, LayerFile), scratch, func(disk *rootfs.Tree) error { return fillDocker(disk, all) })
		}
		return store.Plan{Source: debian.Fingerprint(packages), Description: "Docker " + main.Version, Build: build}, err
	}}
}

func fillDocker(disk, all *rootfs.Tree) error {
	const loader = "ld.so"
	places := map[string]string{qemu.Loader: loader}
	for _, name := range dockerPrograms {
		places[name] = "bin/" + name
	}
	for _, name := range all.List(libraryDir + "/xtables") {
		places["xtables/"+name] = "xtables/" + name
	}
	dirs := []string{"/usr/bin", "/usr/sbin", "/usr/libexec/docker", "/usr/libexec/docker/cli-plugins", libraryDir}
	err := withLibraries(all, dirs, slices.Sorted(maps.Keys(places)), func(name string, content *io.SectionReader) error {
		data, err := io.ReadAll(content)
		place := cmp.Or(places[name], name)
		if err == nil && path.Dir(place) == "bin" {
			err = elfdeps.Relocate(data, path.Join(wire.DockerDir, loader), wire.DockerDir)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return disk.WriteFile(place, data, 0o755)
	})
	for _, name := range iptablesNames {
		err = cmp.Or(err, disk.Add(&tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + name, Linkname: "xtables-nft-multi", Mode: 0o777}, nil))
	}
	return err
}
