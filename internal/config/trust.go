package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/projects"
)

// ErrUntrusted reports settings that the user has not agreed to. A cloned
// repository or an agent can write sandbox.toml, so it is obeyed only as far
// as it cannot do harm.
var ErrUntrusted = errcode.Untrusted.New("has settings that you have not trusted")

// Change is a difference between the trusted settings and those in the file.
// The values are JSON, and "" where the key is not set.
type Change struct {
	Key string `json:"key"`
	Old string `json:"old"`
	New string `json:"new"`
}

// digests matches a Change between two digests of a file, whose values would tell a reader nothing.
var digests = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^("sha256:[0-9a-f]{64}"){2}$`) })

func (c Change) String() string {
	switch {
	case digests().MatchString(c.Old + c.New):
		return fmt.Sprintf("~ %s: this file has changed", c.Key)
	case c.Old == "":
		return fmt.Sprintf("+ %s = %s", c.Key, c.New)
	case c.New == "":
		return fmt.Sprintf("- %s = %s", c.Key, c.Old)
	default:
		return fmt.Sprintf("~ %s = %s (was %s)", c.Key, c.New, c.Old)
	}
}

const trustVersion = 1

// trustRecord keeps values rather than a hash of the file, so that comments
// and harmless keys can change freely and a refusal can show what is new.
type trustRecord struct {
	Version  int               `json:"version"`
	Path     string            `json:"path"`
	Settings map[string]string `json:"settings"`
}

// Trust records that the user agrees to the settings of project as they are
// now. It returns them, and how they differ from those trusted before.
func (e Env) Trust(project string) (File, []Change, error) {
	f, err := e.read(project)
	if err != nil {
		return File{}, nil, err
	}
	return e.trustFile(project, f)
}

func (e Env) trustFile(project string, f File) (File, []Change, error) {
	changes, err := e.untrusted(project, f)
	if err != nil || len(changes) == 0 {
		return f, nil, err
	}
	home, err := e.Home()
	if err != nil {
		return File{}, nil, err
	}
	key, err := projects.Registry{Home: home}.Key(project)
	if err != nil {
		return File{}, nil, err
	}
	path := trustPath(home, key)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return File{}, nil, err
	}
	settings, err := f.guarded()
	if err != nil {
		return File{}, nil, err
	}
	return f, changes, durable.WriteJSON(path, trustRecord{trustVersion, filepath.Join(project, FileName), settings})
}

func (e Env) checkTrust(project string, f File) error {
	changes, err := e.untrusted(project, f)
	if err != nil || len(changes) == 0 {
		return err
	}
	var detail strings.Builder
	for _, c := range changes {
		fmt.Fprintln(&detail, c)
	}
	what := cmp.Or(f.Path, "without its "+FileName+", "+project)
	if f.Container != nil {
		what += ", with " + f.Container.Path + ","
	}
	err = hint.WithDetail(fmt.Errorf("%s %w", what, ErrUntrusted), detail.String())
	return hint.With(err, "if you agree to them, run `sandbox trust`; in CI, pass --trust")
}

// untrusted counts a removed key or file as a change, since a key can be a protection.
func (e Env) untrusted(project string, f File) ([]Change, error) {
	if _, gone := os.Stat(project); gone != nil {
		return nil, nil //nolint:nilerr // a sandbox may have no project, or outlive it
	}
	old, err := e.trusted(project)
	if errors.Is(err, durable.ErrNewer) {
		return nil, err
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, hint.With(err, "remove it, then run `sandbox trust`")
	}
	now, err := f.guarded()
	if err != nil {
		return nil, err
	}
	keys := maps.Clone(now)
	maps.Copy(keys, old.Settings)
	var changes []Change
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if old.Settings[key] != now[key] {
			changes = append(changes, Change{key, old.Settings[key], now[key]})
		}
	}
	return changes, nil
}

// guarded returns the settings of f that need trust.
func (f File) guarded() (map[string]string, error) {
	values := map[string]string{}
	var err error
	for _, k := range f.keys() {
		texts := slices.Clone(f.given[k.name])
		for i, text := range texts {
			texts[i] = k.input.Normal(text)
		}
		switch {
		case k.isTable || k.harmless:
		case k.setting == nil && !k.field.IsZero():
			values[k.name], err = readableJSON(k.field.Interface())
		case texts != nil && k.input.Form.IsRepeated():
			values[k.name], err = readableJSON(texts)
		case texts != nil:
			values[k.name], err = readableJSON(texts[0])
		}
		if err != nil {
			return nil, err
		}
	}
	// A guest's work can turn a shared folder into a link to any other.
	for _, shared := range slices.Concat(f.Volumes, f.ReadOnlyDisks) {
		given := shared[:max(0, strings.LastIndex(shared, ":/"))]
		if actual, err := filepath.EvalSymlinks(f.Resolve(given)); err == nil && actual != f.Resolve(given) {
			values[fmt.Sprintf("link.%q", given)] = strconv.Quote(actual)
		}
	}
	if f.Container != nil {
		for key, value := range f.Container.Guarded {
			values["devcontainer."+key] = value
		}
	}
	for name, t := range f.Tools {
		for _, p := range t.content {
			values[fmt.Sprintf("tools.%s.content.%q", name, p.path)] = strconv.Quote(p.digest())
		}
	}
	return values, nil
}

// readableJSON leaves > and && as they are, since the user must be able to read a command to agree to it.
func readableJSON[T any](v T) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return strings.TrimSpace(text.String()), err
}

// trusted reads what the user has agreed to for the project, wherever that was
// at the time. Another project at its path starts with nothing.
func (e Env) trusted(project string) (trustRecord, error) {
	home, err := e.Home()
	if err != nil {
		return trustRecord{}, err
	}
	known := projects.Registry{Home: home}
	key := known.Find(project)
	if key == "" {
		return trustRecord{}, nil
	}
	old, err := durable.ReadJSON[trustRecord](trustPath(home, key), trustVersion)
	if err == nil && known.Where(key) == "" {
		_, _ = known.Key(project) // trust that knows only the path is this project's from now on
	}
	return old, err
}

func trustPath(home, key string) string { return filepath.Join(home, "trust", key+".json") }
