package config

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/suggest"
)

// key is one key of a settings file, or one of its tables.
type key struct {
	name    string // dotted
	isTable bool
	files   spec.Files
	// harmless keys need no trust.
	harmless bool
	// A key is either an input of a row of spec.Table, or a field of File.
	setting *spec.Setting
	input   spec.Input
	field   reflect.Value
}

// keys lists all that a file may have, with the keys of each tool that f declares.
func (f File) keys() []key {
	all := fieldKeys(key{files: spec.ProjectFile}, reflect.ValueOf(f))
	for i, setting := range spec.Table {
		for _, input := range setting.Inputs() {
			if table, _, inTable := strings.Cut(input.Key, "."); inTable {
				all = append(all, key{name: table, isTable: true})
			}
			if input.Key != "" {
				all = append(all, key{name: input.Key, files: setting.Files, harmless: setting.Harmless, setting: &spec.Table[i], input: input})
			}
		}
	}
	return all
}

func fieldKeys(parent key, table reflect.Value) (all []key) {
	for field, value := range table.Fields() {
		name := field.Tag.Get("toml")
		if name == "-" {
			continue
		}
		if field.Anonymous {
			all = append(all, fieldKeys(parent, value)...)
			continue
		}
		k := key{name: strings.TrimPrefix(parent.name+"."+name, "."), files: parent.files, harmless: field.Tag.Get("trust") == "free", field: value}
		switch field.Tag.Get("files") {
		case "both":
			k.files = spec.BothFiles
		case "user":
			k.files = spec.UserFile
		}
		tools, isTools := reflect.TypeAssert[map[string]Tool](value)
		k.isTable = isTools || value.Kind() == reflect.Struct
		if all = append(all, k); value.Kind() == reflect.Struct {
			all = append(all, fieldKeys(k, value)...)
		}
		for _, name := range slices.Sorted(maps.Keys(tools)) {
			tool := key{name: k.name + "." + name, isTable: true, files: k.files}
			all = append(append(all, tool), fieldKeys(tool, reflect.ValueOf(tools[name]))...)
		}
	}
	return all
}

// findKey ignores case, as the decoder does.
func findKey(keys []key, name string) (key, bool) {
	if at := slices.IndexFunc(keys, func(k key) bool { return strings.EqualFold(k.name, name) }); at >= 0 {
		return keys[at], true
	}
	return key{}, false
}

// nearestKey returns the known key most like typed. A key that is right but
// sits in the wrong table counts as one edit away.
func nearestKey(keys []key, typed string) string {
	last := func(name string) string { return name[strings.LastIndex(name, ".")+1:] }
	var names, lasts []string
	for _, k := range keys {
		names, lasts = append(names, k.name), append(lasts, last(k.name))
	}
	whole, edits := suggest.Nearest(typed, names)
	if part, fewer := suggest.Nearest(last(typed), lasts); fewer+1 < edits {
		return names[slices.Index(lasts, part)]
	}
	return whole
}

// wrongType says what k takes.
func (k key) wrongType() error {
	kind := "text in quotes"
	switch {
	case k.input.Form == spec.Variables:
		kind = "a table of plain values, which starts with the line [" + k.name + "]"
	case k.isTable:
		kind = "a table, which starts with the line [" + k.name + "]"
	case k.input.Form == spec.List || k.field.Kind() == reflect.Slice:
		kind = `a list, as in ["one", "two"]`
	case k.field.Kind() == reflect.Map:
		kind = `a table, as in { NAME = "value" }`
	case k.input.Form == spec.Switch || k.field.Kind() == reflect.Bool:
		kind = "true or false"
	case k.input.Form == spec.Number:
		kind = "a whole number, without quotes"
	}
	return errors.New(k.name + " must be " + kind)
}
