package detect

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"deps.dev/util/semver"
)

// nodeManager is a package manager other than npm.
type nodeManager struct{ name, lockfile string }

var nodeManagers = []nodeManager{
	{"pnpm", "pnpm-lock.yaml"},
	{"yarn", "yarn.lock"},
	{"bun", "bun.lock"},
	{"bun", "bun.lockb"},
}

// pnpmVersions has the pnpm for each version of its lockfile.
var pnpmVersions = map[string]string{"5": "7", "6": "8", "9": "10"}

// nativeModules are packages that show that something may have to be compiled.
var nativeModules = []string{"node-gyp", "prebuild-install", "node-addon-api", "node-pre-gyp"}

func readNode(f *folder) {
	manifest, _ := decode[struct {
		Engines        json.RawMessage // a list, in old packages
		Volta          struct{ Node string }
		PackageManager string
	}](f, "package.json", json.Unmarshal)
	var engines struct{ Node string }
	_ = json.Unmarshal(manifest.Engines, &engines)
	if f.require("package.json", "node", semver.NPM, engines.Node); manifest.Volta.Node != "" {
		f.pin("package.json", "node", manifest.Volta.Node)
	}
	named, version, _ := strings.Cut(manifest.PackageManager, "@")
	version, _, _ = strings.Cut(version, "+")
	hasNpmLock := f.hasAny("package-lock.json", "npm-shrinkwrap.json")

	at := slices.IndexFunc(nodeManagers, func(m nodeManager) bool { return m.name == named || named == "" && f.has(m.lockfile) })
	lock := f.read("package-lock.json")
	switch {
	case at >= 0:
		lock = f.read(nodeManagers[at].lockfile)
		f.useNodeManager(nodeManagers[at], version, lock)
		if hasNpmLock {
			f.passOver("package-lock.json", "the project uses %s", nodeManagers[at].name)
		}
	case hasNpmLock:
		f.install("npm ci")
	default:
		f.install("npm install --no-package-lock")
	}
	if f.has("binding.gyp") || slices.ContainsFunc(nativeModules, func(name string) bool { return bytes.Contains(lock, []byte(name)) }) || lock == nil {
		f.need("c") // without a lockfile there is no telling
	}
}

// useNodeManager takes the version that package.json names, else the one that has written the lockfile.
func (f *folder) useNodeManager(m nodeManager, version string, lock []byte) {
	file := "package.json"
	if f.need(m.name); version == "" && f.wants[m.name].pin == "" {
		file = m.lockfile
		switch _, rest, _ := bytes.Cut(lock, []byte("lockfileVersion:")); {
		case m.name == "pnpm":
			version = pnpmVersions[series(strings.TrimLeft(string(rest[:min(len(rest), 8)]), ` '"`), 1)]
		case m.name == "yarn" && bytes.Contains(lock, []byte("__metadata:")):
			version = "4"
		case m.name == "yarn":
			version = "1"
		}
	}
	if version != "" {
		f.pin(file, m.name, version)
	}
	switch {
	case lock == nil:
		f.install(m.name + " install")
	case m.name == "yarn" && series(cmp.Or(f.wants[m.name].pin, "1"), 1) != "1":
		f.install("yarn install --immutable")
	default:
		f.install(m.name + " install --frozen-lockfile")
	}
}
