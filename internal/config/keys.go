package config

import (
	"encoding"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// setting is one key of a File, or one of its tables.
type setting struct {
	key         string // dotted
	value       reflect.Value
	table, free bool
}

func (f File) settings() []setting { return fields("", reflect.ValueOf(f)) }

func fields(prefix string, table reflect.Value) []setting {
	var all []setting
	for field, value := range table.Fields() {
		name := field.Tag.Get("toml")
		if name == "-" {
			continue
		}
		if field.Anonymous {
			all = append(all, fields(prefix, value)...)
			continue
		}
		if named, ok := reflect.TypeAssert[map[string]Tool](value); ok {
			all = append(all, setting{key: prefix + name, value: value, table: true})
			for _, key := range slices.Sorted(maps.Keys(named)) {
				tool := setting{key: prefix + name + "." + key, value: reflect.ValueOf(named[key]), table: true}
				all = append(append(all, tool), fields(tool.key+".", tool.value)...)
			}
			continue
		}
		isText := reflect.PointerTo(field.Type).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
		s := setting{prefix + name, value, value.Kind() == reflect.Struct && !isText, field.Tag.Get("trust") == "free"}
		all = append(all, s)
		if s.table {
			all = append(all, fields(s.key+".", value)...)
		}
	}
	return all
}

// knownKeys includes those of the tool that a key is about.
func knownKeys(about string) []setting {
	if parts := strings.Split(about, "."); len(parts) > 1 && strings.EqualFold(parts[0], "tools") {
		return File{Tools: map[string]Tool{parts[1]: {}}}.settings()
	}
	return File{}.settings()
}

// nearestKey returns the known key most like typed. A key that is right but
// sits in the wrong table counts as one edit away.
func nearestKey(typed string) string {
	last := func(key string) string { return key[strings.LastIndex(key, ".")+1:] }
	best, least := "", math.MaxInt
	for _, s := range knownKeys(typed) {
		d := min(levenshtein.ComputeDistance(typed, s.key), levenshtein.ComputeDistance(last(typed), last(s.key))+1)
		if d < least {
			best, least = s.key, d
		}
	}
	return best
}

// kindOf says what a key takes, or returns "" for an unknown key.
func kindOf(key string) string {
	for _, s := range knownKeys(key) {
		switch {
		case !strings.EqualFold(s.key, key):
		case s.table:
			return "a table, which starts with the line [" + s.key + "]"
		case s.value.Kind() == reflect.Slice:
			return `a list, as in ["one", "two"]`
		case s.value.Kind() == reflect.Map:
			return `a table, as in { NAME = "value" }`
		case s.value.Kind() == reflect.Bool:
			return "true or false"
		case s.value.CanInt():
			return "a whole number, without quotes"
		default:
			return "text in quotes"
		}
	}
	return ""
}
