package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

// maxCopied bounds the total size of the user's files that are copied for a harness.
const maxCopied = spec.MiB

const (
	aboutSandbox = `# This sandbox

You are in a disposable VM, with the project in ` + wire.Workspace + `, and may use sudo. The network reaches only what the
user has allowed. A denial names the command that lifts it, which only the user can run.

Keys and accounts stay outside. ` + "`tools --help`" + ` lists what you may run on the user's machine, and
` + "`tools secret request NAME`" + ` asks them for a secret that is missing.
`
	aboutMemory = `
` + wire.Memory + ` is your memory, which outlives this VM: Markdown notes in git. Read ` + wire.Memory + `/README.md before you
write there. Begin a task with ` + "`sandbox memory context TOPIC`" + `, ask it things with
` + "`sandbox memory recall \"QUESTION\"`" + `, and end the task by committing what you learned.
`
)

// Setup returns the harness's command, environment and files for a guest, including the
// user's files from home.
func (p Preset) Setup(home string, hasMemory bool) (wire.HarnessSetup, error) {
	f := wire.HarnessSetup{Command: p.Command, Program: path.Join(p.Dir(), p.program()), Files: map[string][]byte{}}
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		f.Env = append(f.Env, name+"="+p.Env[name])
	}
	if err := p.copy(home, f.Files); err != nil {
		return f, err
	}
	skills, _ := p.skills(home)
	maps.Copy(f.Files, skills.files)
	f.Executables = skills.executables
	for _, file := range p.Settings {
		text, err := file.merge(home, hasMemory)
		if err != nil {
			return f, hint.With(fmt.Errorf("%s: %w", filepath.Join(home, file.Path), err), "correct that file, or use --agent none")
		}
		f.Files[file.Path] = text
	}
	if hasMemory {
		f.SystemFiles = p.MemoryFiles
	}
	if p.Instructions == "" {
		return f, nil
	}
	text, err := readIfExists(filepath.Join(home, p.Instructions))
	if len(text) > 0 {
		text = append(text, "\n\n"...)
	}
	if text = append(text, aboutSandbox...); hasMemory {
		text = append(text, aboutMemory...)
	}
	f.Files[p.Instructions] = text
	return f, err
}

func readIfExists(file string) ([]byte, error) {
	text, err := config.ReadText(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return text, err
}

// copy adds the files under p.Copy to files. It follows links to files, since dotfiles are often
// kept that way, and skips hidden entries.
func (p Preset) copy(home string, files map[string][]byte) error {
	var size spec.Size
	for _, top := range p.Copy {
		err := fs.WalkDir(os.DirFS(home), path.Clean(top), func(name string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			hidden := name != path.Clean(top) && entry.Name()[0] == '.'
			if hidden && entry.IsDir() {
				return fs.SkipDir
			}
			info, err := os.Stat(filepath.Join(home, name))
			if hidden || err != nil || !info.Mode().IsRegular() {
				return nil
			}
			if size += spec.Size(info.Size()); size > maxCopied {
				return hint.With(fmt.Errorf("%s brings the files for %s over %v", filepath.Join(home, name), p.Name, maxCopied), "move it elsewhere, and give it to the sandbox with --ro-disk")
			}
			files[name], err = os.ReadFile(filepath.Join(home, name))
			return err
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// merge returns the preset's base settings with the user's keys on top. Values are untyped, since
// only the harness knows their types.
func (s SettingsFile) merge(home string, hasMemory bool) ([]byte, error) {
	marshal, unmarshal := s.format()
	merged := map[string]any{}
	if s.Base != "" {
		if err := unmarshal([]byte(s.Base), &merged); err != nil {
			return nil, fmt.Errorf("its base in the preset: %w", err)
		}
	}
	if s.Memory != "" && hasMemory {
		if err := unmarshal([]byte(s.Memory), &merged); err != nil {
			return nil, fmt.Errorf("its memory in the preset: %w", err)
		}
	}
	if s.loginInUse != "" {
		if err := unmarshal([]byte(s.loginInUse), &merged); err != nil {
			return nil, fmt.Errorf("its login in the preset: %w", err)
		}
	}
	users, err := s.read(home)
	if err != nil && len(s.Keep) > 0 {
		return nil, err
	}
	for _, key := range s.Keep {
		if value, ok := users[key]; ok {
			merged[key] = value
		}
	}
	return marshal(merged)
}

// read returns the user's own settings, unless the preset has no use for any.
func (s SettingsFile) read(home string) (users map[string]any, _ error) {
	if len(s.Keep)+len(s.Notable) == 0 {
		return nil, nil
	}
	text, err := readIfExists(filepath.Join(home, s.Path))
	if _, unmarshal := s.format(); len(text) > 0 {
		err = unmarshal(text, &users)
	}
	return users, err
}

func (s SettingsFile) format() (marshal func(any) ([]byte, error), unmarshal func([]byte, any) error) {
	switch path.Ext(s.Path) {
	case ".toml":
		return toml.Marshal, toml.Unmarshal
	case ".yml", ".yaml":
		return yaml.Marshal, yaml.Unmarshal
	}
	return func(v any) ([]byte, error) { return json.MarshalIndent(v, "", "  ") }, unmarshalCommented
}

// unmarshalCommented reads JSON that may have comments, as Copilot's and Gemini's settings may.
func unmarshalCommented(data []byte, v any) error {
	if plain, err := hujson.Standardize(append(slices.Clone(data), '\n')); err == nil {
		data = plain
	}
	return json.Unmarshal(data, v)
}
