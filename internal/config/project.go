package config

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/hint"
)

// FileName is the name of a project's settings file.
const FileName = "sandbox.toml"

// FindProject returns the project that the absolute dir belongs to, with symlinks resolved:
// the nearest directory upward with a sandbox.toml, else the git work tree,
// else "".
func FindProject(dir string) (string, error) {
	if dir == "" {
		return "", hint.With(errors.New("the current directory has been deleted"), "change to another")
	}
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return "", err
	}
	if root := nearest(dir, FileName); root != "" {
		return root, nil
	}
	return nearest(dir, ".git"), nil
}

func nearest(dir, name string) string {
	for {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return dir
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			return ""
		}
		dir = parent
	}
}
