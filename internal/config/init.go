package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/sandbox/sandbox/internal/durable"
)

// starter pins no default.
const starter = `# This folder is a project: its sandbox has a copy of it at /workspace.
# After a change to anything but cpus, ram or packages, run "sandbox trust".

# cpus  = 2
# ram   = "2G"
# agent = "claude"

%s

# ports = [3000]

[env]
# MODE = "test"

[network]
# Package mirrors are allowed already.
# allow = ["example.com", "*.example.com"]
%s
[workspace]
# What git ignores stays out, and so do untracked .env files, keys and credentials.
# These take patterns as in .gitignore.
# hide    = ["fixtures/private/"]
# include = [".env.test"]
`

const ownSystem = `%s

# These run once, and again when a lockfile changes. New sandboxes start from the result.
%s

# Debian packages, built once into a layer that sandboxes share.
# packages = ["libpq-dev"]`

const devcontainerSystem = `# The image, variables, ports and commands come from this file, as it is at the time.
devcontainer = %q`

// listLine sets key to values. Without any, it is a comment with an example.
func listLine(key string, values []string, example string) string {
	if len(values) == 0 {
		return fmt.Sprintf("# %s = [%q]", key, example)
	}
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = strconv.Quote(value) // which for printable text is TOML's quoting too
	}
	if line := key + " = [" + strings.Join(quoted, ", ") + "]"; len(line) <= 100 {
		return line
	}
	return key + " = [\n  " + strings.Join(quoted, ",\n  ") + ",\n]"
}

// HasFile reports whether dir has a settings file of its own.
func HasFile(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, FileName))
	return !errors.Is(err, fs.ErrNotExist)
}

// Init gives dir a settings file with these toolchains and install commands, and trusts it.
func (e Env) Init(dir string, toolchains, install []string) error {
	if err := writeStarter(dir, fmt.Sprintf(ownSystem, listLine("toolchains", toolchains, "node@22"), listLine("install", install, "npm ci")), ""); err != nil {
		return err
	}
	_, _, err := e.Trust(dir)
	return err
}

// InitWithDevcontainer gives dir a settings file that refers to a devcontainer.json. Someone else has written that, so it is not trusted.
// The guest is to pull from registries.
func InitWithDevcontainer(dir, name string, registries []string) error {
	network := ""
	if len(registries) > 0 {
		network = "# The Dockerfile and the other services pull from these.\n" + listLine("registries", registries, "") + "\n"
	}
	return writeStarter(dir, fmt.Sprintf(devcontainerSystem, name), network)
}

func writeStarter(dir, system, network string) error {
	return durable.WriteFile(filepath.Join(dir, FileName), fmt.Appendf(nil, starter, system, network), 0o644)
}
