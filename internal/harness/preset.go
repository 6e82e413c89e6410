// Package harness prepares a sandbox to run a coding agent's own program, such as Claude Code.
// Everything specific to one harness is data, in its preset.
package harness

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/sandbox/sandbox/internal/arch"
	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
)

//go:embed presets/*.toml
var builtIn embed.FS

// Preset describes a harness. Its paths are relative to a home; docs/agents.md has the format.
type Preset struct {
	Name string `toml:"-"`

	Command string `toml:"command"`
	Package string `toml:"package"`
	Version string `toml:"version"`
	Variant string `toml:"variant"`
	Program string `toml:"program"`
	// Manifest is a file of the package, in a folder above Program. The harness needs all of that folder.
	Manifest string `toml:"manifest"`
	// Runtime is set for a Program that is a script.
	Runtime Runtime `toml:"runtime"`
	// Python lists the versions that a harness in that language runs on. Package is then pip's, and Program a module.
	Python []string `toml:"python"`
	// Prelude is Python code that runs before that module.
	Prelude string `toml:"prelude"`

	Hosts   []policy.Pattern  `toml:"hosts"`
	Secrets []string          `toml:"secrets"`
	Env     map[string]string `toml:"env"`
	// KeyPrefixes tell, by the name of a secret, which keys belong in it.
	KeyPrefixes map[string]string `toml:"key_prefixes"`
	Login       Login             `toml:"login"`

	Start Start `toml:"start"`

	Instructions string   `toml:"instructions"`
	Copy         []string `toml:"copy"`
	// Skills are folders with a folder for each skill.
	Skills   []string       `toml:"skills"`
	Settings []SettingsFile `toml:"settings"`
	// MemoryFiles are written at absolute paths in a guest that has a memory.
	MemoryFiles map[string]string `toml:"memory_files"`
}

// Runtime is an interpreter that goes on the harness's disk, so that any image will do.
type Runtime struct {
	// Package is an npm package with its version, as NAME@VERSION.
	Package string `toml:"package"`
	Program string `toml:"program"`
}

// SettingsFile describes a JSON, TOML or YAML file of settings. It may hold credentials, so only the
// keys in Keep are copied.
type SettingsFile struct {
	Path string   `toml:"path"`
	Keep []string `toml:"keep"`
	// Notable are the keys whose absence in a guest the user is told of.
	Notable []string `toml:"notable"`
	Base    string   `toml:"base"`
	// Memory is added to Base in a sandbox that has a memory.
	Memory string `toml:"memory"`
	// Login is added likewise, as loginInUse, in a sandbox that uses the preset's login.
	Login      string `toml:"login"`
	loginInUse string
}

// userDir returns the directory of the user's own presets. A project can name a preset, but cannot supply one.
func userDir(env config.Env) string {
	dir, _ := env.ConfigDir()
	return filepath.Join(cmp.Or(dir, "/etc/sandbox"), "agents")
}

// Names lists the presets.
func Names(env config.Env) (names []string) {
	ours, _ := fs.Glob(builtIn, "presets/*.toml")
	theirs, _ := fs.Glob(os.DirFS(userDir(env)), "*.toml")
	for _, file := range append(ours, theirs...) {
		names = append(names, strings.TrimSuffix(path.Base(file), ".toml"))
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// Load returns the user's preset of that name, else the built-in one.
func Load(env config.Env, name string) (Preset, error) {
	if !slices.Contains(Names(env), name) {
		return Preset{}, hint.With(fmt.Errorf("there is no agent %q", name), "use %s or none, or add a preset to %s", strings.Join(Names(env), ", "), userDir(env))
	}
	file := filepath.Join(userDir(env), name+".toml")
	data, err := config.ReadText(file)
	if errors.Is(err, fs.ErrNotExist) {
		data, err = builtIn.ReadFile("presets/" + name + ".toml")
	}
	if err != nil {
		return Preset{}, err
	}
	p := Preset{Name: name}
	err = toml.NewDecoder(bytes.NewReader(data)).DisallowUnknownFields().Decode(&p)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		file, err = fmt.Sprint(file, ":", line), fmt.Errorf("unknown key %q", strings.Join(unknown.Errors[0].Key(), "."))
	} else if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		file = fmt.Sprint(file, ":", line)
	}
	if err := cmp.Or(err, p.check(), p.Login.check()); err != nil {
		return Preset{}, hint.With(fmt.Errorf("%s: %w", file, err), "%s", cmp.Or(hint.Of(err), "correct it; the manual's page on agents has the format"))
	}
	here := strings.NewReplacer("{cpu}", arch.Pick("x64", "arm64"), "{machine}", arch.Machine()).Replace
	p.Package, p.Variant, p.Program, p.Manifest = here(p.Package), here(p.Variant), here(p.Program), here(p.Manifest)
	p.Runtime.Package = here(p.Runtime.Package)
	return p, nil
}

func (p Preset) check() (err error) {
	switch {
	case !filepath.IsLocal(p.Command) || strings.Contains(p.Command, "/"):
		return errors.New("command must be the name of a program")
	case p.Package != "" && !filepath.IsLocal(p.Program):
		return errors.New("program must be a path within the package")
	case p.Manifest != "" && (!filepath.IsLocal(p.Manifest) || !spec.Within("/"+p.Program, path.Dir("/"+p.Manifest))):
		return errors.New("manifest must be a file in a folder above program")
	case p.Runtime != (Runtime{}) && (p.Package == "" || strings.LastIndex(p.Runtime.Package, "@") < 1 || !filepath.IsLocal(p.Runtime.Program)):
		return errors.New("runtime needs a package as NAME@VERSION and a program within it, and is for a harness with a package")
	case p.Python != nil && (len(p.Python) == 0 || p.Package == "" || p.Runtime != Runtime{}):
		return errors.New("python needs at least one version, and is for a harness with a package and no runtime")
	case len(p.Secrets) > 0 && len(p.Hosts) == 0:
		return errors.New("secrets need hosts to be sent to")
	}
	paths := slices.Concat([]string{cmp.Or(p.Instructions, ".")}, p.Copy, p.Skills)
	for _, file := range p.Settings {
		paths = append(paths, file.Path)
	}
	if at := slices.IndexFunc(paths, func(name string) bool { return !filepath.IsLocal(name) }); at >= 0 {
		return fmt.Errorf("%q is not a path within a home", paths[at])
	}
	for name := range p.MemoryFiles {
		if !strings.HasPrefix(path.Clean(name), "/etc/") {
			return fmt.Errorf("%q in memory_files is not a path in /etc", name)
		}
	}
	for _, name := range p.Secrets {
		err = cmp.Or(err, spec.CheckSecretName(name))
	}
	for _, host := range p.Hosts {
		err = cmp.Or(err, host.CheckAllowable())
	}
	return err
}

// Dir is where the guest has the harness's disk.
func (p Preset) Dir() string { return "/opt/sandbox/" + p.Name }

// program returns the path of the harness's executable within its disk.
func (p Preset) program() string {
	if p.Runtime.Package != "" || p.Python != nil {
		return launcherFile
	}
	return cmp.Or(p.Program, p.Command)
}
