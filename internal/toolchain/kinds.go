package toolchain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/arch"
	"github.com/sandbox/sandbox/internal/wire"
)

// kind is all that is particular to one toolchain.
type kind struct {
	name string
	// host is nil if the host's installations are never taken.
	host *layout
	// debian has the versions that Debian 13 has, with the default first.
	debian []debianVersion
	// installer, if set, gets any other version. installerName says for people how.
	installer     func(version string) needs
	installerName string
	// env and toolchains are needed whatever its source.
	env, toolchains []string
}

type debianVersion struct {
	version  string
	packages []string
}

// needs is what one toolchain needs. Its toolchains must come before it in kinds.
type needs struct {
	packages, env, toolchains, hosts []string
	script                           string
}

const (
	guestHome = "/home/" + wire.User
	// installed holds what an installer must keep apart from the user's own programs.
	installed = guestHome + "/.local/share/sandbox/toolchains"
)

// kinds is in the order in which toolchains are set up. The PATH has the later ones first.
var kinds = []kind{{
	name:   "c",
	debian: []debianVersion{{"14", []string{"gcc", "g++", "libc6-dev", "pkgconf"}}},
}, {
	name: "go", host: &goLayout, installer: installGo, installerName: "the go command",
	debian: []debianVersion{{"1.24", []string{"golang-go"}}},
	env:    []string{"PATH=$PATH:" + guestHome + "/go/bin"},
}, {
	name: "rust", host: &rustLayout, installer: installRust, installerName: "rustup",
	debian: []debianVersion{{"1.85", []string{"cargo", "rustc", "rustfmt", "rust-clippy"}}},
	env:    []string{"PATH=$PATH:" + guestHome + "/.cargo/bin"}, toolchains: []string{"c"},
}, {
	name: "node", host: &nodeLayout, installer: installNode, installerName: "npm",
	debian: []debianVersion{{"20.19", []string{"nodejs", "npm"}}},
}, {
	name: "pnpm", installerName: "npm", toolchains: []string{"node"},
	installer: func(version string) needs { return needs{script: npmInstall("pnpm", version)} },
}, {
	name: "yarn", installer: installYarn, installerName: "npm", toolchains: []string{"node"},
}, {
	name: "bun", installerName: "npm", toolchains: []string{"node"},
	installer: func(version string) needs { return needs{script: npmInstall("bun", version)} },
}, {
	name: "uv", installer: installUv, installerName: "pip",
}, {
	name: "python", host: &pythonLayout, installer: installPython, installerName: "uv",
	debian: []debianVersion{{"3.13", []string{"python3-dev", "python3-pip", "python3-venv", "python-is-python3"}}},
	env:    []string{"PATH=" + wire.Workspace + "/.venv/bin:$PATH"},
}, {
	name: "poetry", installer: installPoetry, installerName: "uv", toolchains: []string{"uv", "python"},
	env: []string{"POETRY_VIRTUALENVS_IN_PROJECT=true"},
}, {
	name:   "java",
	debian: []debianVersion{{"21", []string{"openjdk-21-jdk-headless"}}, {"25", []string{"openjdk-25-jdk-headless"}}},
}, {
	name: "maven", debian: []debianVersion{{"3.9.9", []string{"maven"}}}, toolchains: []string{"java"},
}}

// Names lists the toolchains.
func Names() (names []string) {
	for _, k := range kinds {
		names = append(names, k.name)
	}
	return names
}

// DebianVersions lists the versions of a toolchain that Debian has, with the default first.
func DebianVersions(name string) (versions []string) {
	for _, d := range kindOf(name).debian {
		versions = append(versions, d.version)
	}
	return versions
}

// kindOf returns the zero kind for an unknown name.
func kindOf(name string) kind {
	if at := slices.IndexFunc(kinds, func(k kind) bool { return k.name == name }); at >= 0 {
		return kinds[at]
	}
	return kind{}
}

// debianPackages returns nil if Debian lacks that version.
func (k kind) debianPackages(version string) []string {
	for _, d := range k.debian {
		if hasPrefix(d.version, version) {
			return d.packages
		}
	}
	return nil
}

func (k kind) describeDebian() string {
	return k.name + "@" + strings.Join(DebianVersions(k.name), " or "+k.name+"@")
}

// installGo has Debian's go command fetch another, as a module that the checksum database vouches for.
func installGo(version string) needs {
	if strings.Count(version, ".") == 1 {
		version += ".0"
	}
	return needs{packages: []string{"golang-go"}, env: []string{"GOTOOLCHAIN=go" + version + "+auto"}, script: "go version"}
}

// installRust also takes Debian's cargo, whose program tells the gateway the default registry.
func installRust(version string) needs {
	const host = "static.rust-lang.org"
	return needs{
		packages: []string{"cargo"}, hosts: []string{host}, env: []string{"PATH=" + guestHome + "/.cargo/bin:$PATH"},
		script: fmt.Sprintf(`curl -fsSL -o /tmp/rustup-init "${RUSTUP_UPDATE_ROOT:-https://%s/rustup}/dist/%s-unknown-linux-gnu/rustup-init"
chmod +x /tmp/rustup-init
RUSTUP_INIT_SKIP_PATH_CHECK=yes /tmp/rustup-init -y --no-modify-path --profile minimal -c clippy,rustfmt --default-toolchain %s
rm /tmp/rustup-init`, host, arch.Machine(), version),
	}
}

// installNode takes Node's release from the npm registry. It needs an npm of its own, since Debian's runs only on Debian's Node.
func installNode(version string) needs {
	const npmVersion = "10" // the last that runs on Node 18
	return needs{
		packages: []string{"nodejs", "npm"}, env: []string{"PATH=" + installed + "/node/bin:$PATH"},
		script: fmt.Sprintf(`rm -rf %[1]s/node
PATH=/usr/bin npm install --global --ignore-scripts --prefix %[1]s/node node-linux-%s@%s npm@%s
npm config set prefix ~/.local`, installed, arch.Pick("x64", "arm64"), version, npmVersion),
	}
}

// nodeHeadersScript fills node-gyp's cache, which it would otherwise download.
const nodeHeadersScript = `cache=~/.cache/node-gyp/$(node -p process.versions.node)
mkdir -p "$cache"
ln -sfn "$(node -p 'path.resolve(process.execPath, "../../include")')" "$cache/include"
echo 99 >"$cache/installVersion"`

func npmInstall(name, version string) string {
	return fmt.Sprintf("npm install --global --force --prefix ~/.local %s@%s", name, cmp.Or(version, "latest"))
}

func installYarn(version string) needs {
	if version == "" || hasPrefix(version, "1") {
		return needs{script: npmInstall("yarn", version)}
	}
	return needs{script: npmInstall("@yarnpkg/cli-dist", version)}
}

func pythonRequirement(name, version string) string {
	if version == "" {
		return name
	}
	return fmt.Sprintf("'%s==%s.*'", name, version)
}

func installUv(version string) needs {
	return needs{
		packages: []string{"python3-pip"},
		script:   "/usr/bin/python3 -m pip install --user --break-system-packages --no-cache-dir " + pythonRequirement("uv", version),
	}
}

func installPython(version string) needs {
	return needs{
		toolchains: []string{"uv"}, script: "uv python install --default --force " + version,
		hosts: []string{"releases.astral.sh", "github.com", "release-assets.githubusercontent.com", "objects.githubusercontent.com"},
	}
}

func installPoetry(version string) needs {
	return needs{script: "uv tool install --force --python /usr/bin/python3 " + pythonRequirement("poetry", version)}
}
