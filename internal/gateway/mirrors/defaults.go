package mirrors

import (
	"archive/zip"
	"bytes"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
)

// toolDefault says where an installed tool has the mirror that it uses with stock settings.
type toolDefault struct {
	key string
	// files are globs. A relative one is looked for in each directory of PATH. In one, "!" separates
	// a zip file from its member.
	files []string
	// The first match of each pattern is expanded with template. The setting is the list of those.
	patterns []string
	template string
}

var (
	goFiles       = []string{"../go.env", "../lib/go/go.env", "../lib/go-*/go.env"}
	pipIndexFiles = []string{
		"../lib/python3*/*-packages/" + pipModule, "../share/python-wheels/pip-*.whl!" + pipModule,
		"../lib/python3*/ensurepip/_bundled/pip-*.whl!" + pipModule,
	}
)

const (
	pipModule  = "pip/_internal/models/index.py"
	mavenModel = "maven-model-builder*.jar!org/apache/maven/model/pom-4.0.0.xml"
)

func nodeModule(files ...string) (globs []string) {
	for _, file := range files {
		for _, dir := range []string{"../lib/node_modules/", "../lib/node_modules/npm/node_modules/", "../share/nodejs/", "../"} {
			globs = append(globs, dir+file)
		}
	}
	return globs
}

var toolDefaults = []toolDefault{
	{"GOPROXY", goFiles, []string{`(?m)^GOPROXY=(\S+)`}, "$1"},
	{"GOSUMDB", goFiles, []string{`(?m)^GOSUMDB=(\S+)`}, "$1"},
	{npmRegistry, nodeModule("npm-registry-fetch/lib/default-opts.js"), []string{`registry: '(https://[^']+)'`}, "$1"},
	{
		yarnDefault, append(nodeModule("corepack/dist/lib/corepack.cjs", "yarn/lib/cli.js"), "/opt/yarn*/lib/cli.js", "../share/yarn/lib/cli.js"),
		[]string{`YARN_REGISTRY = '(https://[^']+)'`, `"(https://[^/"]+)/yarn/-/yarn-`, `"(https://[^/"]+)/\{\}/packages/yarnpkg-cli/`}, "$1",
	},
	{pipIndex, pipIndexFiles, []string{`\nPyPI = PackageIndex\(\s*["'](https://[^"']+)["']`}, "${1}simple"},
	{pipFiles, pipIndexFiles, []string{`\nPyPI = PackageIndex\([^)]*file_storage_domain=["']([^"']+)["']`}, "https://$1"},
	{uvDefault, []string{"uv"}, []string{`package index \(by default: <(https://[^>]+)>`, `(https://[a-z.]+)/packages/`}, "$1"},
	{cargoDefault, []string{"$RUSTUP_HOME/toolchains/*/bin/cargo", "cargo"}, []string{`sparse\+(https://[a-z.]+/)`}, "$1"},
	{
		mavenDefault, []string{"$MAVEN_HOME/lib/" + mavenModel, "../lib/" + mavenModel, "../share/maven/lib/" + mavenModel, "$HOME/.m2/wrapper/dists/*/*/lib/" + mavenModel},
		[]string{`(?s)<id>central</id>.*?<url>(https://[^<]+)</url>`}, "$1",
	},
}

// findDefault returns the setting from the first of the tool's files that has it.
func (s system) findDefault(d toolDefault) string {
	for _, file := range d.files {
		glob, member, isZip := strings.Cut(file, "!")
		for _, name := range s.glob(s.expand(glob)...) {
			data := s.read(name, maxProgramSize)
			if isZip {
				data = unzip(data, member)
			}
			var found []string
			for _, pattern := range d.patterns {
				expression := regexp.MustCompile(pattern)
				if match := expression.FindSubmatchIndex(data); match != nil {
					found = append(found, string(expression.Expand(nil, []byte(d.template), data, match)))
				}
			}
			if len(found) > 0 {
				return strings.Join(slices.Compact(found), " ")
			}
		}
	}
	return ""
}

// expand returns the absolute forms of a glob of toolDefault.files.
func (s system) expand(glob string) (globs []string) {
	first, rest, _ := strings.Cut(glob, "/")
	switch variable, isVariable := strings.CutPrefix(first, "$"); {
	case variable == "RUSTUP_HOME":
		return []string{s.home(variable, ".rustup") + "/" + rest}
	case isVariable:
		return []string{s.env.Get(variable) + "/" + rest}
	case first == "":
		return []string{glob}
	}
	for _, dir := range s.programDirs() {
		if !s.isInProject(dir) {
			globs = append(globs, path.Join(dir, glob))
		}
	}
	return globs
}

// programDirs returns PATH without the Windows drives that WSL adds, on which each look is slow.
func (s system) programDirs() []string {
	return slices.DeleteFunc(strings.Split(s.env.Get("PATH"), ":"), func(dir string) bool {
		drive, isMounted := strings.CutPrefix(dir, "/mnt/")
		return !path.IsAbs(dir) || isMounted && strings.Index(drive, "/") == 1
	})
}

// isInProject reports whether a directory of PATH may be a project's own, such as a virtual
// environment's. What a guest or a stranger has written there must not choose a mirror.
func (s system) isInProject(dir string) bool {
	home := path.Clean(s.env.Get("HOME"))
	for dir = path.Clean(dir); dir != "/" && dir != home; dir = path.Dir(dir) {
		// The version managers that are git clones, such as nvm and pyenv, are hidden folders of HOME.
		isVersionManager := path.Dir(dir) == home && strings.HasPrefix(path.Base(dir), ".")
		isMarked := len(s.glob(dir+"/.git", dir+"/sandbox.toml")) > 0
		if !isVersionManager && (isMarked || dir == s.env.WorkDir && path.Dir(dir) != "/") {
			return true
		}
	}
	return false
}

func unzip(archive []byte, member string) []byte {
	reader, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return nil
	}
	var file fs.File
	if file, err = reader.Open(member); err != nil {
		return nil
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, maxSettingsSize))
	return data
}
