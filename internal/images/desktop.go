package images

import (
	"archive/tar"
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/images/debian"
	"github.com/sandbox/sandbox/internal/images/rootfs"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

// Desktop names the profile with XFCE and Chromium, and its artifact.
const Desktop = spec.Desktop

// desktopProgramsName names the artifact with the desktop's packages.
const desktopProgramsName = "desktop-programs"

// desktopPackages names dbus-x11 so that nothing chooses dbus-user-session, which would bring in logind.
var desktopPackages = []string{
	"systemd", "systemd-sysv", "dbus", "dbus-x11", "tigervnc-standalone-server", "xclip", "xdotool",
	"xfwm4", "xfce4-panel", "xfdesktop4", "xfce4-settings", "xfce4-terminal", "thunar", "chromium",
	"adwaita-icon-theme-legacy", "librsvg2-common",
	"fonts-dejavu-core", "fonts-liberation", "fonts-noto-cjk", "fonts-noto-color-emoji",
}

//go:embed desktop.sh
var desktopScript string

// desktopFiles are the session's units and settings, under their names in the guest.
//
//go:embed desktop
var desktopFiles embed.FS

// upgradesDir is where desktopScript finds newer versions of the base's packages.
const upgradesDir = "/var/cache/upgrades/"

// desktopPrograms returns the recipe of base with a layer of the desktop's packages.
func (l *Library) desktopPrograms(base store.Artifact) store.Recipe {
	inputs := slices.Concat(desktopPackages, omittedDirs, []string{base.Digest, desktopScript})
	return store.Recipe{Name: desktopProgramsName, Revision: revision(inputs...), Plan: func(ctx context.Context) (store.Plan, error) {
		index, err := l.packages(ctx)
		if err != nil {
			return store.Plan{}, err
		}
		packages, err := index.Missing(readFromImage(Layers(base.Dir), statusFile), desktopPackages)
		return store.Plan{
			Source:      debian.Fingerprint(packages),
			Description: fmt.Sprintf("XFCE and Chromium, %d packages", len(packages)),
			Build: func(ctx context.Context, out, scratch string) error {
				return addLayer(ctx, base, out, scratch, func(tree *rootfs.Tree) error {
					return l.installDesktop(ctx, packages, tree, Layers(base.Dir), scratch)
				})
			},
		}, err
	}}
}

func (l *Library) installDesktop(ctx context.Context, packages []debian.Package, tree *rootfs.Tree, below []string, scratch string) error {
	unpacker := unpackerOver(below, tree)
	added := slices.DeleteFunc(slices.Clone(packages), func(p debian.Package) bool { return p.IsUpgrade })
	if err := l.pull(ctx, "the desktop", added, unpacker.Unpack); err != nil {
		return err
	}
	if upgrades := slices.DeleteFunc(slices.Clone(packages), func(p debian.Package) bool { return !p.IsUpgrade }); len(upgrades) > 0 {
		if err := l.pull(ctx, "upgrades", upgrades, packageAdder(tree, upgradesDir)); err != nil {
			return err
		}
	}
	var names strings.Builder
	for _, p := range added {
		names.WriteString(p.Name + " ")
	}
	if err := unpacker.Finish(); err != nil {
		return err
	}
	b, err := l.newBuilder(ctx, scratch)
	if err != nil {
		return err
	}
	advance, finish := l.Progress("Setting up the desktop in a builder VM", int64(len(packages)))
	defer finish()
	if _, err := b.install(ctx, below, tree, fmt.Sprintf("added='%s' upgrades=%s\n%s", &names, upgradesDir, desktopScript), advance); err != nil {
		return fmt.Errorf("build %s: %w", Desktop, err)
	}
	return nil
}

// desktop returns the recipe of programs with a layer of settings. The layer is separate so that a
// change of settings needs no builder VM.
func (l *Library) desktop(base, programs store.Artifact) store.Recipe {
	files, inputs := map[string][]byte{}, []string{programs.Digest}
	_ = fs.WalkDir(desktopFiles, Desktop, func(name string, entry fs.DirEntry, _ error) error {
		if data, _ := desktopFiles.ReadFile(name); !entry.IsDir() {
			files[strings.TrimPrefix(name, Desktop)], inputs = data, append(inputs, name, string(data))
		}
		return nil
	})
	files[wire.ImageEnv] = bytes.ReplaceAll(files["/etc/sandbox/desktop.env"], []byte("\n"), []byte{0})
	fill := func(tree *rootfs.Tree) (err error) {
		for name, data := range files {
			mode := int64(0o644)
			if bytes.HasPrefix(data, []byte("#!")) {
				mode = 0o755
			}
			err = errors.Join(err, tree.WriteFile(name, data, mode))
		}
		for name, target := range desktopLinks() {
			err = errors.Join(err, tree.Add(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777, ModTime: time.Now()}, nil))
		}
		return err
	}
	return store.Recipe{Name: Desktop, Revision: revision(append(inputs, fmt.Sprint(desktopLinks()))...), Plan: func(context.Context) (store.Plan, error) {
		return store.Plan{
			Source: programs.Digest, Description: base.Description + " + " + programs.Description,
			Build: func(ctx context.Context, out, scratch string) error {
				return addLayer(ctx, programs, out, scratch, fill)
			},
		}, nil
	}}
}

// desktopLinks returns the systemd links that start the desktop, and that mask the units which
// would slow its boot, wake it when idle, or use the network unasked.
func desktopLinks() map[string]string {
	links := map[string]string{"/usr/lib/systemd/system/multi-user.target.wants/desktop.target": "../desktop.target"}
	for _, unit := range []string{
		"apt-daily.timer", "apt-daily-upgrade.timer", "dpkg-db-backup.timer", "e2scrub_all.timer", "fstrim.timer",
		"e2scrub_reap.service", "ldconfig.service", "systemd-logind.service", "systemd-sysusers.service",
		"dev-hugepages.mount", "sys-kernel-debug.mount", "sys-kernel-tracing.mount", "systemd-update-done.service",
		"systemd-journal-catalog-update.service", "systemd-journal-flush.service",
		"systemd-tmpfiles-setup-dev-early.service", "systemd-tmpfiles-setup-dev.service",
	} {
		links["/etc/systemd/system/"+unit] = os.DevNull
	}
	for _, generator := range []string{"debug", "getty", "gpt-auto", "hibernate-resume", "rc-local", "run", "ssh", "system-update", "tpm2"} {
		links["/etc/systemd/system-generators/systemd-"+generator+"-generator"] = os.DevNull
	}
	return links
}

// addLayer writes to out the image base with one more layer, whose files fill adds.
func addLayer(ctx context.Context, base store.Artifact, out, scratch string, fill func(*rootfs.Tree) error) error {
	below := Layers(base.Dir)
	if err := errors.Join(linkInto(out, below...), os.Link(base.Path(mirrorsFile), filepath.Join(out, mirrorsFile))); err != nil {
		return err
	}
	return rootfs.Build(ctx, filepath.Join(out, layerFile(len(below))), scratch, fill)
}

func linkInto(dir string, files ...string) (err error) {
	for _, file := range files {
		err = errors.Join(err, os.Link(file, filepath.Join(dir, filepath.Base(file))))
	}
	return err
}
