package images

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/gateway/mirrors"
	"github.com/sandbox/sandbox/internal/images/debian"
	"github.com/sandbox/sandbox/internal/images/rootfs"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/spec"
)

const (
	// Headless names the default profile, and its artifact.
	Headless = spec.Headless
	// LayerFile is the EROFS image in a profile's artifact.
	LayerFile = "root.erofs"
)

// headlessPackages are installed in addition to the packages that Debian requires.
var headlessPackages = []string{
	"ca-certificates", "curl", "e2fsprogs", "git", "iproute2", "less", "make", "nano",
	"openssh-client", "procps", "python3", "ripgrep", "rsync", "sudo", "vim-tiny", "xz-utils",
}

// omittedDirs are left out to save space. dpkg is set to leave them out of later installs too.
var omittedDirs = []string{"/usr/share/doc/", "/usr/share/info/", "/usr/share/lintian/", "/usr/share/locale/", "/usr/share/man/"}

//go:embed headless.sh
var headlessTemplate string

var headlessScript = strings.Replace(headlessTemplate, "@ARCH@", debian.Arch, 1)

// Headless returns the recipe of Debian with the tools that an agent most often needs.
func (l *Library) Headless() store.Recipe {
	inputs := slices.Concat(headlessPackages, omittedDirs, []string{headlessScript})
	return store.Recipe{Name: Headless, Revision: revision(inputs...), Plan: func(ctx context.Context) (store.Plan, error) {
		index, err := l.packages(ctx)
		if err != nil {
			return store.Plan{}, err
		}
		packages, err := index.Resolve(append(index.Required(), headlessPackages...)...)
		return store.Plan{
			Source:      debian.Fingerprint(packages),
			Description: fmt.Sprintf("Debian %s, %d packages", l.releases[0].Version, len(packages)),
			Build: func(ctx context.Context, out, scratch string) error {
				return l.buildHeadless(ctx, packages, out, scratch)
			},
		}, err
	}}
}

func (l *Library) buildHeadless(ctx context.Context, packages []debian.Package, out, scratch string) error {
	tree, err := rootfs.New(scratch)
	if err != nil {
		return err
	}
	defer tree.Close()
	unpacker := &debian.Unpacker{Tree: tree, Omit: isOmitted}
	if err := l.pull(ctx, "Debian "+l.releases[0].Version, packages, unpacker.Unpack); err != nil {
		return err
	}
	if err := errors.Join(unpacker.Finish(), l.configureApt(tree)); err != nil {
		return err
	}
	b, err := l.newBuilder(ctx, scratch)
	if err != nil {
		return err
	}
	advance, finish := l.Progress("Setting up Debian in a builder VM", int64(len(packages)))
	defer finish()
	reported, err := b.install(ctx, nil, tree, headlessScript, advance)
	if err != nil {
		return fmt.Errorf("build %s: %w", Headless, err)
	}
	return errors.Join(l.writeMirrors(out, reported), tree.WriteEROFS(ctx, filepath.Join(out, LayerFile)))
}

func isOmitted(name string) bool {
	return path.Base(name) != "copyright" && slices.ContainsFunc(omittedDirs, func(dir string) bool { return strings.HasPrefix(name, dir) })
}

func (l *Library) configureApt(tree *rootfs.Tree) error {
	var stanzas []string
	for _, r := range l.releases {
		stanzas = append(stanzas, fmt.Sprintf("Types: deb\nURIs: %s\nSuites: %s\nComponents: main\nSigned-By: /usr/share/keyrings/debian-archive-keyring.pgp\n",
			mirrors.ForGuest(r.Mirror()), r.Suite))
	}
	sources := strings.Join(stanzas, "\n")
	filters := "path-exclude=" + strings.Join(omittedDirs, "*\npath-exclude=") + "*\npath-include=/usr/share/doc/*/copyright\n"
	return errors.Join(
		tree.WriteFile("/etc/apt/sources.list.d/debian.sources", []byte(sources), 0o644),
		tree.WriteFile("/etc/dpkg/dpkg.cfg.d/sandbox", []byte(filters), 0o644),
	)
}
