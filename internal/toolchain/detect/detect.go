// Package detect reads from a project's own files which toolchains it needs, and how its dependencies are installed.
// It runs nothing. The project may be a stranger's, so none of its text gets into a command unless it is a plain word.
package detect

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/toolchain"
)

// Plan is what a project calls for.
type Plan struct {
	Toolchains, Install []string
	// Found and PassedOver are for people.
	Found, PassedOver []string
}

// maxManifest is the size of the largest file that is read, which may be a lockfile.
const maxManifest = 64 << 20

// ecosystem is a language, and its package managers.
type ecosystem struct {
	// manifests mark a folder as one of its projects.
	manifests []string
	read      func(*folder)
}

var ecosystems = []ecosystem{
	{[]string{"go.mod", "go.work"}, readGo},
	{[]string{"Cargo.toml"}, readRust},
	{[]string{"package.json"}, readNode},
	{[]string{"pyproject.toml", "setup.py", "requirements.txt"}, readPython},
	{[]string{"pom.xml"}, readMaven},
	{[]string{"build.gradle", "build.gradle.kts"}, readGradle},
}

// unsupported are the manifests of other ecosystems.
var unsupported = []string{"Gemfile", "composer.json", "mix.exs", "Pipfile", "environment.yml", "deno.json", "Package.swift", "flake.nix", ".devcontainer/devcontainer.json"}

// sideFolders hold projects that the main one does not need.
var sideFolders = []string{"bench", "benches", "benchmark", "benchmarks", "doc", "docs", "example", "examples", "_examples", "fuzz", "test", "tests", "testdata", "tools", "vendor"}

// project gathers what the files say.
type project struct {
	Plan
	env   config.Env
	dir   string
	files []string // sorted
	// wants is by toolchain.
	wants map[string]*want
}

// folder is the project's top, or a folder directly in it.
type folder struct {
	*project
	name string // "" for the top
}

// Read returns the plan for the project in dir, of which a sandbox gets these files.
func Read(env config.Env, dir string, files []string) Plan {
	p := &project{env: env, dir: dir, files: slices.Sorted(slices.Values(files)), wants: map[string]*want{}}
	top := &folder{project: p}
	top.readPins()
	for _, e := range ecosystems {
		if top.hasAny(e.manifests...) {
			e.read(top)
			continue
		}
		for _, f := range p.subfolders() {
			if f.hasAny(e.manifests...) {
				f.readPins()
				e.read(f)
			}
		}
	}
	for _, name := range unsupported {
		if top.has(name) {
			top.passOver(name, "sandbox does not read it; `packages`, `install` or `image` can give what it needs")
		}
	}
	for _, name := range toolchain.Names() {
		if w := p.wants[name]; w != nil {
			p.Toolchains = append(p.Toolchains, toolchain.Toolchain{Name: name, Version: p.chooseVersion(name, *w)}.String())
		}
	}
	p.Found = slices.Compact(p.Found)
	return p.Plan
}

func (p *project) subfolders() (all []*folder) {
	for _, file := range p.files {
		name, _, isBelow := strings.Cut(file, "/")
		if isBelow && isPlain(name) && name[0] != '.' && !slices.Contains(sideFolders, name) && (all == nil || all[len(all)-1].name != name) {
			all = append(all, &folder{p, name})
		}
	}
	return all
}

// isPlain reports whether a shell takes word as it is, and no program takes it for an option.
func isPlain(word string) bool {
	return word != "" && word[0] != '-' && !strings.ContainsFunc(word, func(r rune) bool {
		return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/", r)
	})
}

func (f *folder) has(file string) bool {
	_, found := slices.BinarySearch(f.files, path.Join(f.name, file))
	return found
}

func (f *folder) hasAny(files ...string) bool { return slices.ContainsFunc(files, f.has) }

// read returns a file as UTF-8, or nil if it is missing, empty or unreadable.
func (f *folder) read(file string) []byte {
	if !f.has(file) {
		return nil
	}
	full := filepath.Join(f.dir, f.name, file)
	if info, err := os.Stat(full); err != nil || !info.Mode().IsRegular() || info.Size() > maxManifest {
		f.passOver(file, "it is not a plain file of at most %d MiB", maxManifest>>20)
		return nil
	}
	data, err := config.ReadText(full)
	if err != nil {
		f.passOver(file, "%v", err)
	}
	return data
}

// decode reports whether the file is there and well formed.
func decode[T any](f *folder, file string, unmarshal func([]byte, any) error) (v T, ok bool) {
	data := f.read(file)
	if len(data) == 0 {
		return v, false
	}
	if err := unmarshal(data, &v); err != nil {
		f.passOver(file, "%.200v", err)
		return v, false
	}
	return v, true
}

func (f *folder) found(file, format string, args ...any) {
	f.Found = append(f.Found, path.Join(f.name, file)+": "+fmt.Sprintf(format, args...))
}

func (f *folder) passOver(file, format string, args ...any) {
	f.PassedOver = append(f.PassedOver, path.Join(f.name, file)+": "+fmt.Sprintf(format, args...))
}

// install adds commands that are to run in f.
func (f *folder) install(commands ...string) {
	for _, command := range commands {
		if f.name != "" {
			command = "cd " + f.name + "; " + command
		}
		f.Install = append(f.Install, command)
	}
}
