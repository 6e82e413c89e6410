package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandbox/sandbox/internal/durable"
)

// starter sets only packages, so it needs no trust and pins no default.
const starter = `# This folder is a project: its sandbox has a copy of it at /workspace.

# cpus  = 2
# ram   = "2G"
# agent = "claude"

# Debian packages, built once into a layer that sandboxes share.
%s

# Package mirrors are allowed already. These need "sandbox trust".
# ports = [3000]

[network]
# allow = ["example.com", "*.example.com"]

[workspace]
# What git ignores stays out, and so do untracked .env files, keys and credentials.
# These take patterns as in .gitignore. After a change, run "sandbox trust".
# hide    = ["fixtures/private/"]
# include = [".env.test"]
`

// toolchains has the packages that each kind of project needs, beyond the headless image's.
var toolchains = []struct{ manifest, packages string }{
	{"go.mod", `"golang-go"`},
	{"package.json", `"nodejs", "npm"`},
	{"pyproject.toml", `"python3-pip", "python3-venv"`},
}

func packagesLine(dir string) string {
	var packages []string
	for _, t := range toolchains {
		if _, err := os.Stat(filepath.Join(dir, t.manifest)); err == nil {
			packages = append(packages, t.packages)
		}
	}
	if len(packages) == 0 {
		return `# packages = ["gcc", "libc6-dev"]`
	}
	return "packages = [" + strings.Join(packages, ", ") + "]"
}

// Init makes dir a project, unless it has a settings file already.
func (e Env) Init(dir string) (path string, created bool, err error) {
	path = filepath.Join(dir, FileName)
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return path, false, err
	}
	if err := durable.WriteFile(path, fmt.Appendf(nil, starter, packagesLine(dir)), 0o644); err != nil {
		return path, false, err
	}
	// What was trusted in an earlier file at this path would otherwise be reported as removed settings.
	_, _, err = e.Trust(dir)
	return path, true, err
}
