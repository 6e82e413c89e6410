package images

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images/store"
)

// OwnKernel returns the recipe of the user's kernel in dir, which has the same layout as Kernel's artifact.
func OwnKernel(dir string) (store.Recipe, error) {
	files := []string{KernelFile}
	modules, _ := os.ReadDir(filepath.Join(dir, BootModules))
	for _, module := range modules {
		files = append(files, filepath.Join(BootModules, module.Name()))
	}
	var version []string
	for _, name := range files {
		info, err := os.Stat(filepath.Join(dir, name))
		if err != nil {
			return store.Recipe{}, hint.With(fmt.Errorf("your kernel: %w", err), "`kernel` names a folder with %s, and any modules in %s/", KernelFile, BootModules)
		}
		version = append(version, fmt.Sprint(name, info.Size(), info.ModTime().UnixNano()))
	}
	build := func(_ context.Context, out, _ string) error {
		for _, name := range files {
			if err := copyIn(filepath.Join(out, name), filepath.Join(dir, name)); err != nil {
				return err
			}
		}
		return nil
	}
	return store.Recipe{Name: artifactName(Kernel, filepath.Base(dir), dir), Revision: revision(version...), Plan: func(context.Context) (store.Plan, error) {
		return store.Plan{Source: revision(version...), Description: "the kernel in " + dir, Build: build}, nil
	}}, nil
}

func copyIn(to, from string) error {
	f, err := os.Open(from)
	if err != nil {
		return err
	}
	defer f.Close()
	return writeFile(to, f, 0o644)
}
