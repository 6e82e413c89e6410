package toolchain

import (
	"path"
	"strings"

	"github.com/sandbox/sandbox/internal/git"
)

// InstallInputs returns a function that reports whether an install depends on a file of the project:
// it is a manifest or a lockfile at any depth, or patterns name it or a folder above it.
func InstallInputs(patterns []string) func(name string) bool {
	more := git.Patterns(nil).With(strings.Join(patterns, "\n"), "")
	return func(name string) bool {
		if isManifest(name) {
			return true
		}
		for isDir := false; len(patterns) > 0 && name != "."; name, isDir = path.Dir(name), true {
			if more.Match(name, isDir) {
				return true
			}
		}
		return false
	}
}

func isManifest(name string) bool {
	dir, base := path.Split(name)
	switch base {
	case "go.mod", "go.sum", "go.work", "go.work.sum",
		"package.json", "package-lock.json", "npm-shrinkwrap.json", ".npmrc", "pnpm-lock.yaml", "pnpm-workspace.yaml", ".pnpmfile.cjs",
		"yarn.lock", ".yarnrc", ".yarnrc.yml", "bun.lock", "bun.lockb", "bunfig.toml", "binding.gyp",
		"pyproject.toml", "uv.lock", "uv.toml", "poetry.lock", "pdm.lock", "pylock.toml", "setup.py", "setup.cfg", "Pipfile", "Pipfile.lock", ".python-version",
		"Cargo.toml", "Cargo.lock", "rust-toolchain", "rust-toolchain.toml",
		"pom.xml", "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts", "libs.versions.toml",
		"Gemfile", "Gemfile.lock", "composer.json", "composer.lock", "mix.exs", "mix.lock":
		return true
	}
	switch path.Ext(base) {
	case ".txt":
		return strings.Contains(base, "requirements") || strings.HasPrefix(base, "constraints") || path.Base(dir) == "requirements"
	case ".patch":
		return path.Base(dir) == "patches" // as pnpm, yarn and patch-package apply them
	}
	return false
}
