package config

import (
	"encoding"
	"math"
	"reflect"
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
		isText := reflect.PointerTo(field.Type).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
		s := setting{prefix + name, value, value.Kind() == reflect.Struct && !isText, field.Tag.Get("trust") == "free"}
		all = append(all, s)
		if s.table {
			all = append(all, fields(s.key+".", value)...)
		}
	}
	return all
}

// nearestKey returns the known key most like typed. A key that is right but
// sits in the wrong table counts as one edit away.
func nearestKey(typed string) string {
	last := func(key string) string { return key[strings.LastIndex(key, ".")+1:] }
	best, least := "", math.MaxInt
	for _, s := range (File{}).settings() {
		d := min(levenshtein.ComputeDistance(typed, s.key), levenshtein.ComputeDistance(last(typed), last(s.key))+1)
		if d < least {
			best, least = s.key, d
		}
	}
	return best
}

// kindOf says what a key takes, or returns "" for an unknown key.
func kindOf(key string) string {
	for _, s := range (File{}).settings() {
		switch {
		case !strings.EqualFold(s.key, key):
		case s.table:
			return "a table, which starts with the line [" + s.key + "]"
		case s.value.Kind() == reflect.Slice:
			return `a list, as in ["one", "two"]`
		case s.value.CanInt():
			return "a whole number, without quotes"
		default:
			return "text in quotes"
		}
	}
	return ""
}
