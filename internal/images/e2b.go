package images

import (
	"context"
	_ "embed"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/sandbox/sandbox/internal/images/rootfs"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/spec"
)

var (
	//go:embed e2b-interpreter.sh
	interpreterScript string
	//go:embed e2b-desktop.sh
	e2bDesktopScript string
)

// skipCompiling keeps dpkg from compiling every Python file, which under emulation takes half an hour.
const skipCompiling = `mkdir /run/skip && ln -s /bin/true /run/skip/py3compile
echo 'DPkg::Path "/run/skip:/usr/sbin:/usr/bin";' >/run/skip/apt.conf
export APT_CONFIG=/run/skip/apt.conf
`

// interpreter returns the recipe of the image for the SDKs of E2B's code interpreter.
func (l *Library) interpreter(headless store.Artifact) store.Recipe {
	packages := []string{"pip", "ipykernel", "numpy", "pandas", "matplotlib", "pil", "scipy", "seaborn", "sklearn", "sympy", "openpyxl", "bs4", "requests"}
	for i, name := range packages {
		packages[i] = "python3-" + name
	}
	return l.e2bProfile(spec.E2BInterpreter, "Jupyter", headless, Additions{Packages: packages, Setup: []string{interpreterScript}})
}

// e2bDesktop returns the recipe of the image for the SDKs of E2B's desktop, which start the X server and the session themselves.
func (l *Library) e2bDesktop(programs, viewer store.Artifact) store.Recipe {
	packages := []string{"xvfb", "xfce4-session", "x11vnc", "websockify", "scrot", "x11-utils", "x11-xserver-utils", "xdg-utils", "libgtk-3-bin", "net-tools", "mousepad"}
	settings, _ := fs.Sub(desktopFiles, Desktop)
	return l.e2bProfile(spec.E2BDesktop, "Xvfb and x11vnc", programs, Additions{Packages: packages, Setup: []string{e2bDesktopScript}, fill: func(tree *rootfs.Tree) error {
		return errors.Join(
			copyInto(tree, "/opt/noVNC", os.DirFS(viewer.Dir), ""),
			copyInto(tree, "/", settings, "etc/chromium"),
			copyInto(tree, "/", settings, "etc/xdg"),
		)
	}})
}

func (l *Library) e2bProfile(name, description string, base store.Artifact, additions Additions) store.Recipe {
	additions.compilesLazily = true
	recipe := l.extended(Spec{Base: name, Additions: additions}, base)
	return store.Recipe{Name: name, Revision: revision(recipe.Revision, additions.id()), Plan: func(ctx context.Context) (store.Plan, error) {
		plan, err := recipe.Plan(ctx)
		plan.Description = base.Description + " + " + description
		return plan, err
	}}
}

// copyInto adds below dir those of the files whose names begin with prefix.
func copyInto(tree *rootfs.Tree, dir string, files fs.FS, prefix string) error {
	return fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.HasPrefix(name, prefix) {
			return err
		}
		data, err := fs.ReadFile(files, name)
		if err != nil {
			return err
		}
		return tree.WriteFile(path.Join(dir, name), data, 0o644)
	})
}
