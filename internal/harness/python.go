package harness

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/rootfs"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/toolchain"
)

// PythonDir is where the guest has the disk of PythonDisk.
func (p Preset) PythonDir() string { return p.Dir() + ".python" }

// PythonDisk returns the recipe of a disk with the host's Python, for a preset that names versions of that.
func (p Preset) PythonDisk(env config.Env, library *images.Library) (store.Recipe, error) {
	python, err := p.findPython(env)
	if err != nil {
		return store.Recipe{}, err
	}
	return toolchain.Toolchain{Name: "python", Host: python}.Disk(env, "", library)
}

func (p Preset) findPython(env config.Env) (toolchain.Installation, error) {
	python, ok := toolchain.FindOnHost(env, "", "python", func(i toolchain.Installation) bool {
		return slices.ContainsFunc(p.Python, func(version string) bool { return strings.HasPrefix(i.Version+".", version+".") })
	})
	if !ok {
		err := fmt.Errorf("%s needs Python %s, and the host has none from uv, pyenv, mise or asdf", p.Command, strings.Join(p.Python, " or "))
		return python, hint.With(unavailableError{err}, "run `uv python install %s`", p.Python[0])
	}
	return python, nil
}

// wheelsDisk returns the recipe of a disk with a Python package and all that it needs.
func (p Preset) wheelsDisk(ctx context.Context, env config.Env, library *images.Library) (store.Recipe, error) {
	python, err := p.findPython(env)
	if err != nil {
		return store.Recipe{}, err
	}
	// pip knows the user's index and its login. With only wheels, no code of a package runs on the host.
	install := func(ctx context.Context, args ...string) (string, error) {
		pip := []string{"-I", "-m", "pip", "install", "--quiet", "--no-input", "--disable-pip-version-check", "--only-binary=:all:", "--no-user"}
		return output("pip install", env.With("PIP_REQUIRE_VIRTUALENV", "false").Command(ctx, filepath.Join(python.Dir, "bin/python3"), append(pip, args...)...))
	}
	version, err := p.version(ctx, library.Store, func(ctx context.Context) (string, error) {
		text, err := install(ctx, "--dry-run", "--no-deps", "--retries=0", "--target", library.Store.Scratch("pip"), "--report=-", "--", p.Package)
		var report struct {
			Install []struct{ Metadata struct{ Version string } }
		}
		if err != nil || json.Unmarshal([]byte(text), &report) != nil || len(report.Install) == 0 {
			return "", cmp.Or(err, errors.New("pip names no version"))
		}
		return report.Install[0].Metadata.Version, nil
	})
	advice := fmt.Sprintf("check that `%s/bin/python3 -m pip download %s` works", python.Dir, p.Package)
	if err != nil {
		return store.Recipe{}, hint.With(unavailableError{fmt.Errorf("%s: %w", p.Command, err)}, "%s", advice)
	}
	return library.ReadOnlyDisk(p.Package+" for "+p.Name, fmt.Sprintf("%s %s %.8x", version, python.Version, sha256.Sum256([]byte(p.launcher(p.Dir())))), func(ctx context.Context, tree *rootfs.Tree) error {
		dir, err := os.MkdirTemp(library.Store.Scratch(""), "pip-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		release := strings.TrimSuffix(python.Version, filepath.Ext(python.Version))
		if _, err := install(ctx, "--target", filepath.Join(dir, "lib/python"+release, "site-packages"), "--", p.Package+"=="+version); err != nil {
			return hint.With(err, "%s", advice)
		}
		return cmp.Or(p.makeEnvironment(dir, p.Dir(), p.PythonDir()), addFolder(tree, dir))
	}), nil
}

// makeEnvironment makes dir a virtual environment for the place guestDir, of the Python in pythonDir.
// So the harness finds its packages also when it starts Python again, as aider does for its linter.
func (p Preset) makeEnvironment(dir, guestDir, pythonDir string) error {
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "pyvenv.cfg"), []byte("home = "+pythonDir+"/bin\ninclude-system-site-packages = false\n"), 0o644),
		os.Mkdir(filepath.Join(dir, "bin"), 0o755),
		os.Symlink(pythonDir+"/bin/python3", filepath.Join(dir, "bin/python3")),
		os.WriteFile(filepath.Join(dir, launcherFile), []byte(p.launcher(guestDir)), 0o755))
}

// launcher runs the harness's module. Its -I keeps the project's modules and PYTHON variables away.
func (p Preset) launcher(guestDir string) string {
	return fmt.Sprintf("#!%s/bin/python3 -I\nimport runpy\n%s\nrunpy.run_module(%q, run_name='__main__', alter_sys=True)\n", guestDir, p.Prelude, p.Program)
}

// addFolder keeps the files' times, by which Python knows that its compiled modules are current.
func addFolder(tree *rootfs.Tree, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return images.AddFile(tree, root, name, info)
	})
}
