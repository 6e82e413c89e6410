package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/durable"
)

// starter sets nothing, so it needs no trust and pins no default.
const starter = `# This folder is a project: its sandbox has a copy of it at /workspace.

# cpus = 2
# ram  = "2G"

[workspace]
# What git ignores stays out, and so do untracked .env files and private keys.
# These take patterns as in .gitignore. After a change, run "sandbox trust".
# hide    = ["fixtures/private/"]
# include = [".env.test"]
`

// Init makes dir a project, unless it has a settings file already.
func Init(dir string) (path string, created bool, err error) {
	path = filepath.Join(dir, FileName)
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return path, false, err
	}
	if err := durable.WriteFile(path, []byte(starter), 0o644); err != nil {
		return path, false, err
	}
	// What was trusted in an earlier file at this path would count as removed.
	_, _, err = Trust(dir)
	return path, true, err
}
