package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
)

const syntaxHint = `settings look like ram = "2G" or cpus = 2, one a line`

// document is a TOML table as the decoder returns it.
type document = map[string]any

func (e Env) parse(path string, data []byte) (File, error) {
	f := File{Path: path, env: e, given: map[string][]string{}}
	var doc document
	err := cmp.Or(toml.Unmarshal(data, &doc), toml.Unmarshal(data, &f))
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		cause, known := errors.New(strings.TrimPrefix(bad.Error(), "toml: ")), File{}
		if name := bad.Key(); len(name) > 1 {
			known.Tools = map[string]Tool{name[1]: {}}
		}
		if k, ok := findKey(known.keys(), strings.Join(bad.Key(), ".")); ok && strings.HasPrefix(cause.Error(), "cannot ") {
			cause = k.wrongType() // the library's wording names Go types
		}
		return f, hint.With(hint.WithDetail(fmt.Errorf("%s:%d: %w", path, line, cause), sourceLine(data, line)), syntaxHint)
	}
	if err != nil {
		return f, hint.With(fmt.Errorf("%s: %s", path, strings.TrimPrefix(err.Error(), "toml: ")), "correct the file")
	}
	mistake := f.readTable(f.keys(), "", doc)
	if mistake == nil {
		mistake = f.applySettings()
	}
	if mistake != nil {
		line := max(1, lineOf(data, mistake.key))
		err = fmt.Errorf("%s:%d: %w", path, line, mistake.error)
		if hint.Of(err) == "" || !strings.Contains(err.Error(), mistake.key) {
			err = hint.WithDetail(err, sourceLine(data, line))
		}
		return f, hint.With(err, "%s", cmp.Or(hint.Of(err), syntaxHint))
	}
	return f, cmp.Or(f.checkSharedVault(data), f.checkTools(data), f.checkBrowser(data))
}

// readTable checks the keys of a table, and notes in f.given the values of those in spec.Table.
func (f File) readTable(keys []key, prefix string, table document) *keyError {
	for _, name := range slices.Sorted(maps.Keys(table)) {
		k, isKnown := findKey(keys, prefix+name)
		inner, isTable := table[name].(document)
		var err error
		switch {
		case !isKnown || strings.Contains(name, ".") && !strings.EqualFold(prefix, "tools."):
			err = hint.With(fmt.Errorf("unknown key %q", prefix+name), "the nearest known key is %q", nearestKey(keys, prefix+name))
		case k.isTable && !isTable:
			err = k.wrongType()
		case k.isTable:
			if mistake := f.readTable(keys, prefix+name+".", inner); mistake != nil {
				return mistake
			}
		case k.files&f.kind() == 0:
			err = f.misplaced(k.name)
		case k.setting != nil && f.given[k.name] != nil:
			err = fmt.Errorf("%s is set twice", k.name)
		case k.setting != nil:
			f.given[k.name], err = k.texts(table[name])
		}
		if err != nil {
			return &keyError{prefix + name, err}
		}
	}
	return nil
}

// texts returns the values that a key of spec.Table was given. Empty text sets nothing.
func (k key) texts(value any) ([]string, error) {
	if k.input.Form == spec.Variables {
		return k.variables(value)
	}
	if on, ok := value.(bool); ok && k.input.Form == spec.Switch {
		return []string{strconv.FormatBool(on)}, nil
	}
	items, isList := value.([]any)
	if isList != (k.input.Form == spec.List) || k.input.Form == spec.Switch {
		return nil, k.wrongType()
	}
	if value == "" {
		return nil, nil
	}
	if !isList {
		items = append(items, value)
	}
	texts := []string{}
	for _, item := range items {
		_, isText := item.(string)
		if _, isNumber := item.(int64); !isNumber && (!isText || k.input.Form == spec.Number) {
			return nil, k.wrongType()
		}
		texts = append(texts, fmt.Sprint(item))
	}
	return texts, nil
}

// variables returns a table as KEY=VALUE. It refuses a float, whose spelling the decoder has lost.
func (k key) variables(value any) (texts []string, _ error) {
	table, isTable := value.(document)
	if !isTable {
		return nil, k.wrongType()
	}
	for _, name := range slices.Sorted(maps.Keys(table)) {
		if err := spec.CheckVariable(name); err != nil {
			return nil, fmt.Errorf("%s has the key %.80q: %w", k.name, name, err)
		}
		switch value := table[name].(type) {
		case string, int64, bool:
			texts = append(texts, fmt.Sprint(name, "=", value))
		default:
			return nil, fmt.Errorf("%s.%s must be text in quotes", k.name, name)
		}
	}
	return texts, nil
}

// applySettings fills f.Settings from f.given.
func (f *File) applySettings() *keyError {
	for _, k := range f.keys() {
		for _, text := range f.given[k.name] {
			if k.input.Form == spec.Path {
				text = f.Resolve(text)
			}
			if err := k.setting.Set(&f.Settings, k.input, text); err != nil {
				return &keyError{k.name, err}
			}
		}
	}
	return nil
}

// keyError is a mistake in one key.
type keyError struct {
	key string
	error
}

func (e keyError) Unwrap() error { return e.error }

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
