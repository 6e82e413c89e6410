package config

import (
	"os"
	"path/filepath"
)

// FileName is the name of a project's settings file.
const FileName = "sandbox.toml"

// FindProject returns the project that dir belongs to, with symlinks resolved:
// the nearest directory upward with a sandbox.toml, else the git work tree,
// else "".
func FindProject(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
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
