package images

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/sandbox/sandbox/internal/arch"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images/debian"
	"github.com/sandbox/sandbox/internal/images/download"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/vm/qemu"
)

// FirecrackerFile is the program in Firecracker's artifact.
const FirecrackerFile = "firecracker"

const firecrackerVersion = "v1.17.0"

// Firecracker returns the recipe of the pinned release.
func (l *Library) Firecracker() store.Recipe {
	return l.firecracker(download.File{
		URL: fmt.Sprintf("https://github.com/firecracker-microvm/firecracker/releases/download/%s/firecracker-%[1]s-%s.tgz", firecrackerVersion, arch.Machine()),
		SHA256: arch.Pick(
			"06094a1108ae9e82aa4c23a775aa92758f53f1175d422270d9d6162cb9ade558",
			"e351ebe4f7a16b5873bbd51005d2e6767103cff4d5ebc829df2d3f95a93e2256"),
		Size: 64 << 20,
	})
}

func (l *Library) firecracker(release download.File) store.Recipe {
	build := func(ctx context.Context, out, _ string) error {
		_, finish := l.Progress("Pulling Firecracker "+firecrackerVersion, 0)
		defer finish()
		file, err := l.downloads().Fetch(ctx, release, func(int64) {})
		if hint.Of(err) != "" {
			return hint.With(err, "check the network and HTTPS_PROXY, or put Firecracker 1.17 or later on PATH")
		}
		if err != nil {
			return err
		}
		member := fmt.Sprintf("release-%s-%s/firecracker-%[1]s-%s", firecrackerVersion, arch.Machine())
		return extract(file, member, filepath.Join(out, FirecrackerFile))
	}
	return store.Recipe{Name: "firecracker", Revision: revision(release.SHA256), Plan: func(context.Context) (store.Plan, error) {
		return store.Plan{Source: release.SHA256, Description: "Firecracker " + firecrackerVersion, Build: build}, nil
	}}
}

func extract(tgz, member, target string) error {
	f, err := os.Open(tgz)
	if err != nil {
		return err
	}
	defer f.Close()
	plain, err := gzip.NewReader(f)
	if err != nil {
		return err
	}
	for archive := tar.NewReader(plain); ; {
		header, err := archive.Next()
		if err != nil {
			return fmt.Errorf("find %s in the release: %w", member, err)
		}
		if path.Clean(header.Name) == member {
			return writeFile(target, archive, 0o755)
		}
	}
}

// QEMU returns the recipe of Debian's emulator, with only the files that it loads, in one directory.
func (l *Library) QEMU() store.Recipe {
	return store.Recipe{Name: "qemu", Revision: revision(qemu.Firmware...), Plan: func(ctx context.Context) (store.Plan, error) {
		name := arch.Pick("qemu-system-x86", "qemu-system-arm")
		index, err := l.packages(ctx)
		if err != nil {
			return store.Plan{}, err
		}
		packages, err := index.Resolve(name)
		if err != nil {
			return store.Plan{}, err
		}
		main, err := index.Package(name)
		_, version, _ := strings.Cut(main.Version, ":")
		build := func(ctx context.Context, out, scratch string) error { return l.buildQEMU(ctx, packages, out, scratch) }
		return store.Plan{Source: debian.Fingerprint(packages), Description: "QEMU " + version, Build: build}, err
	}}
}

func (l *Library) buildQEMU(ctx context.Context, packages []debian.Package, out, scratch string) error {
	tree, err := l.unpack(ctx, "QEMU", packages, scratch)
	if err != nil {
		return err
	}
	defer tree.Close()
	dirs := []string{"/usr/bin", libraryDir, "/usr/share/qemu", "/usr/share/seabios"}
	return withLibraries(tree, dirs, append([]string{qemu.Program, qemu.Loader}, qemu.Firmware...), func(name string, content *io.SectionReader) error {
		return writeFile(filepath.Join(out, path.Base(name)), content, 0o755)
	})
}
