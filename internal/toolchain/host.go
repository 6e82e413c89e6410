package toolchain

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"deps.dev/util/semver"

	"github.com/sandbox/sandbox/internal/arch"
	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/spec"
)

// layout says where the host may have installations of a toolchain, and what of one a guest gets.
// Nothing of an installation is run. The paths are relative to its folder, and may be globs.
type layout struct {
	// command, if set, is looked for on the PATH, in the bin of an installation.
	command string
	// dirs are where version managers install. A variable in one stands for the folder in managerDirs.
	dirs []string
	// The groups of versionPattern in versionFile, joined by dots, are the version.
	versionFile, versionPattern string
	// programs must find their libraries in a guest.
	programs []string
	// contents must all be there. optional are packed as well, and left are not.
	contents, optional, left []string
	// relocate are the files that may hold the installation's path.
	relocate []string
	// extra are files that the disk has besides.
	extra map[string]string
}

var goLayout = layout{
	command: "go", dirs: []string{"/usr/local/go", "$HOME/sdk/go*", "$MISE_DATA_DIR/installs/go/*", "$ASDF_DATA_DIR/installs/golang/*/go"},
	versionFile: "VERSION", versionPattern: `^go(\S+)`, programs: []string{"bin/go"},
	contents: []string{"VERSION", "bin/go", "bin/gofmt", "pkg", "src"}, optional: []string{"go.env", "lib"},
}

var nodeLayout = layout{
	command: "node",
	dirs: []string{
		"$NVM_DIR/versions/node/*", "$FNM_DIR/node-versions/*/installation", "$VOLTA_HOME/tools/image/node/*",
		"$MISE_DATA_DIR/installs/node/*", "$ASDF_DATA_DIR/installs/nodejs/*",
	},
	versionFile: "include/node/node_version.h", programs: []string{"bin/node"},
	versionPattern: `#define NODE_MAJOR_VERSION (\d+)\s+#define NODE_MINOR_VERSION (\d+)\s+#define NODE_PATCH_VERSION (\d+)`,
	contents:       []string{"bin/node", "bin/np[mx]", "include/node", "lib/node_modules/npm"},
	// npm's own settings may hold a login.
	left:  []string{"lib/node_modules/npm/npmrc", "lib/node_modules/npm/.npmrc"},
	extra: map[string]string{"lib/node_modules/npm/npmrc": "prefix=${HOME}/.local\n"},
}

var rustLayout = layout{
	dirs:        []string{"$RUSTUP_HOME/toolchains/*"},
	versionFile: "lib/rustlib/multirust-channel-manifest.toml", versionPattern: `\[pkg\.rustc\]\nversion = "(\S+)`,
	programs: []string{"bin/rustc", "bin/cargo"},
	contents: []string{"bin", "lib"}, optional: []string{"libexec"},
}

var pythonLayout = layout{
	dirs:        []string{"$UV_PYTHON_INSTALL_DIR/cpython-*", "$PYENV_ROOT/versions/3.*", "$MISE_DATA_DIR/installs/python/3.*", "$ASDF_DATA_DIR/installs/python/3.*"},
	versionFile: "include/python3*[0-9m]/patchlevel.h", versionPattern: `#define PY_VERSION +\t*"([^"]+)"`,
	programs: []string{"bin/python3", "lib/python3*/lib-dynload/_ssl.*", "lib/python3*/lib-dynload/_sqlite3.*", "lib/python3*/lib-dynload/_ctypes.*"},
	contents: []string{"bin/python*", "include", "lib"},
	// Of the packages that the user has installed, only pip goes in.
	optional: []string{"bin/pip", "bin/pip3*", "lib/python3*/site-packages/pip", "lib/python3*/site-packages/pip-*"},
	left:     []string{"lib/python3*/site-packages", "lib/python3*/test", "lib/python3*/config-*/*.a", "lib/python3*/EXTERNALLY-MANAGED"},
	relocate: []string{"bin/*", "lib/python3*/_sysconfigdata*.py", "lib/pkgconfig/*"},
}

// managerDirs has the default of each version manager's variable, below the home.
var managerDirs = map[string]string{
	"HOME": "", "NVM_DIR": ".nvm", "FNM_DIR": ".local/share/fnm", "VOLTA_HOME": ".volta", "MISE_DATA_DIR": ".local/share/mise",
	"ASDF_DATA_DIR": ".asdf", "RUSTUP_HOME": ".rustup", "PYENV_ROOT": ".pyenv", "UV_PYTHON_INSTALL_DIR": ".local/share/uv/python",
}

// Installation is a toolchain on the host.
type Installation struct {
	Dir     string `json:"dir"`
	Version string `json:"version"`
}

// FindOnHost returns the first of the host's installations that accept takes and a guest can run.
// The one on the PATH is tried first, and then the newest. One within project is the project's own work, and is never taken.
func FindOnHost(env config.Env, project, name string, accept func(Installation) bool) (Installation, bool) {
	l := kindOf(name).host
	if l == nil {
		return Installation{}, false
	}
	pattern := regexp.MustCompile(l.versionPattern)
	choose := func(dirs []string) (Installation, bool) {
		var found []Installation
		for _, dir := range dirs {
			if dir, err := filepath.EvalSymlinks(dir); err == nil && (project == "" || !spec.Within(dir, project)) {
				found = append(found, Installation{dir, l.version(dir, pattern)})
			}
		}
		slices.SortStableFunc(found, func(a, b Installation) int { return semver.NPM.Compare(b.Version, a.Version) })
		for _, i := range found {
			if i.Version != "" && accept(i) && l.isComplete(i.Dir) && l.isPortable(i.Dir) {
				return i, true
			}
		}
		return Installation{}, false
	}
	if i, ok := choose(l.onPath(env)); ok {
		return i, true
	}
	return choose(l.managed(env))
}

func (t Toolchain) findOnHost(env config.Env, project string) (Installation, bool) {
	return FindOnHost(env, project, t.Name, func(i Installation) bool {
		if isChannel(t.Version) { // rustup names the folder for it
			return strings.HasPrefix(filepath.Base(i.Dir), t.Version+"-"+arch.Machine())
		}
		return hasPrefix(i.Version, t.Version)
	})
}

func (l *layout) onPath(env config.Env) []string {
	program, err := env.LookPath(l.command)
	if err == nil {
		program, err = filepath.EvalSymlinks(program)
	}
	if l.command == "" || err != nil {
		return nil
	}
	return []string{filepath.Dir(filepath.Dir(program))}
}

func (l *layout) managed(env config.Env) (dirs []string) {
	for _, pattern := range l.dirs {
		first, rest, _ := strings.Cut(pattern, "/")
		base := os.Expand(first, func(name string) string {
			return cmp.Or(env.Get(name), filepath.Join(env.Get("HOME"), managerDirs[name]))
		}) + "/"
		if !filepath.IsAbs(base) {
			continue
		}
		for _, name := range matches(base, rest) {
			dirs = append(dirs, filepath.Join(base, name))
		}
	}
	return dirs
}

// matches returns the names in dir that match any of the patterns.
func matches(dir string, patterns ...string) (names []string) {
	for _, pattern := range patterns {
		found, _ := fs.Glob(os.DirFS(dir), pattern)
		names = append(names, found...)
	}
	return names
}

// version returns "" if dir is no installation.
func (l *layout) version(dir string, pattern *regexp.Regexp) string {
	for _, name := range matches(dir, l.versionFile) {
		data, _ := os.ReadFile(filepath.Join(dir, name))
		if groups := pattern.FindStringSubmatch(string(data)); groups != nil {
			return strings.Join(groups[1:], ".")
		}
	}
	return ""
}

// isComplete reports whether dir has all the contents itself. A distribution's package links to other places.
func (l *layout) isComplete(dir string) bool {
	return !slices.ContainsFunc(l.contents, func(pattern string) bool {
		names := matches(dir, pattern)
		return len(names) == 0 || slices.ContainsFunc(names, func(name string) bool {
			target, err := os.Readlink(filepath.Join(dir, name))
			return err == nil && (filepath.IsAbs(target) || !filepath.IsLocal(filepath.Join(filepath.Dir(name), target)))
		})
	})
}
