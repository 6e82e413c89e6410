package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
)

// File is a project's sandbox.toml, or the user's config.toml. A zero field was not set.
//
// A new key is a new field: parsing, suggestions and trust all follow the
// tags. A key needs trust unless it is tagged `trust:"free"`.
type File struct {
	Path string `toml:"-"` // "" if the project has no file

	env Env `toml:"-"`

	Profile string      `toml:"profile" trust:"free"`
	Init    string      `toml:"init" trust:"free"`
	CPUs    int         `toml:"cpus" trust:"free"`
	RAM     SizeValue   `toml:"ram" trust:"free"`
	Agent   string      `toml:"agent"`
	Ports   []PortValue `toml:"ports"`
	Secrets []string    `toml:"secrets"`
	Network Network     `toml:"network"`
	AWS     AWS         `toml:"aws"`
	Memory  Memory      `toml:"memory"`

	Workspace Workspace `toml:"workspace"`

	Tools   map[string]Tool `toml:"tools"`
	Browser Browser         `toml:"browser"`

	// Image takes the place of Profile. Packages are Debian's own, and their
	// scripts run only in a builder VM.
	Image    string   `toml:"image"`
	Packages []string `toml:"packages" trust:"free"`
	Setup    []string `toml:"setup"`

	// Only the user's own file has these.
	Driver string `toml:"driver"`
	Kernel string `toml:"kernel"`
}

// Memory is the [memory] table.
type Memory struct {
	Dir      string `toml:"dir"`      // the vault; see File.Resolve
	Remote   string `toml:"remote"`   // s3://bucket/prefix, or a directory
	Profile  string `toml:"profile"`  // of the AWS configuration
	Endpoint string `toml:"endpoint"` // of an S3-compatible store
}

// SizeValue is a Size that is written as text, such as "2G".
type SizeValue struct {
	spec.Size
	err error // kept for parse, since the decoder does not always add the line
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (v *SizeValue) UnmarshalText(text []byte) error {
	v.Size, v.err = spec.ParseSize(string(text))
	return nil
}

// Resolve returns the absolute form of a path that f names: "~/" is the user's
// home, and a relative path starts at the project.
func (f File) Resolve(path string) string {
	return f.env.absFrom(filepath.Dir(f.Path), path)
}

// Load returns the settings of project, which may be "", provided that the
// user trusts them.
func (e Env) Load(project string) (File, error) {
	f, err := e.read(project)
	if err == nil {
		err = e.checkTrust(project, f)
	}
	if err != nil {
		return File{}, err
	}
	return f, nil
}

const maxFileSize = spec.MiB

func (e Env) read(project string) (File, error) {
	if project == "" {
		return File{env: e}, nil
	}
	return e.readFile(filepath.Join(project, FileName))
}

func (e Env) readFile(path string) (File, error) {
	// A cloned repository can make this a link to a device that never ends.
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return File{env: e}, nil
	case err != nil:
		return File{}, err
	case !info.Mode().IsRegular() || info.Size() > int64(maxFileSize):
		return File{}, hint.With(fmt.Errorf("%s is not a text file of at most %s", path, maxFileSize), "replace or remove it")
	}
	data, err := ReadText(path)
	if err != nil {
		return File{}, err
	}
	return e.parse(path, data)
}

func (e Env) parse(path string, data []byte) (File, error) {
	f := File{Path: path, env: e}
	err := toml.NewDecoder(bytes.NewReader(data)).DisallowUnknownFields().Decode(&f)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		key := strings.Join(unknown.Errors[0].Key(), ".")
		return f, hint.With(fmt.Errorf("%s:%d: unknown key %q", path, line, key), "the nearest known key is %q", nearestKey(key))
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		cause := strings.TrimPrefix(bad.Error(), "toml: ")
		if key := strings.Join(bad.Key(), "."); strings.HasPrefix(cause, "cannot ") && kindOf(key) != "" {
			cause = key + " must be " + kindOf(key) // the library's wording names Go types
		}
		err = hint.WithDetail(fmt.Errorf("%s:%d: %s", path, line, cause), sourceLine(data, line))
		return f, hint.With(err, `settings look like ram = "2G" or cpus = 2, one a line`)
	}
	if err != nil {
		return f, hint.With(fmt.Errorf("%s: %s", path, strings.TrimPrefix(err.Error(), "toml: ")), "correct the file")
	}
	for _, s := range f.settings() {
		if size, ok := reflect.TypeAssert[SizeValue](s.value); ok && size.err != nil {
			return f, hint.With(fmt.Errorf("%s:%d: %w", path, lineOf(data, s.key), size.err), `write it as in %s = "2G"`, s.key)
		}
	}
	switch {
	case f.Profile != "" && f.Profile != "headless" && f.Profile != "desktop":
		err = fmt.Errorf("%s:%d: unknown profile %q", path, lineOf(data, "profile"), f.Profile)
		return f, hint.With(err, `use "headless" or "desktop"`)
	case f.CPUs < 1 && lineOf(data, "cpus") > 0:
		return f, hint.With(fmt.Errorf("%s:%d: cpus is %d", path, lineOf(data, "cpus"), f.CPUs), "use 1 or more")
	}
	return f, cmp.Or(f.checkPlace(data), f.checkNetwork(data), f.checkTools(data), f.checkBrowser(data))
}

func sourceLine(data []byte, line int) string {
	if lines := strings.Split(string(data), "\n"); line >= 1 && line <= len(lines) {
		return strings.TrimSpace(lines[line-1])
	}
	return ""
}

// lineOf returns the line of valid TOML that sets the dotted key or begins its table, or 0.
func lineOf(data []byte, key string) int {
	var p unstable.Parser
	p.Reset(data)
	table := ""
	for p.NextExpression() {
		e := p.Expression()
		var parts []string
		line := 0
		for it := e.Key(); it.Next(); {
			parts = append(parts, string(it.Node().Data))
			line = p.Shape(it.Node().Raw).Start.Line
		}
		name := table + strings.Join(parts, ".")
		if e.Kind != unstable.KeyValue {
			name = strings.Join(parts, ".")
			table = name + "."
		}
		if strings.EqualFold(name, key) {
			return line
		}
	}
	return 0
}
