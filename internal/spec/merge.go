package spec

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/sandbox/sandbox/internal/policy"
)

// value is a setting's field of Settings. Each implementation is a merge rule.
type value interface {
	set(s *Settings, text string) error
	isSet(s *Settings) bool
	clear(s *Settings)
	copy(to, from *Settings)
	// fillDefault reports whether the field was unset and has a default.
	fillDefault(s *Settings) bool
	// merge puts layer on top of s. A source of "" merges flags with flags.
	merge(s, layer *Settings, source string)
	check(s *Settings) error
	entries(s *Settings) []Entry
}

// parseAs takes text as it is if there is no parser, which is for strings only.
func parseAs[T any](parse func(string) (T, error), text string) (v T, _ error) {
	if parse != nil {
		return parse(text)
	}
	reflect.ValueOf(&v).Elem().SetString(text)
	return v, nil
}

// latest is a single value, which the highest layer that sets it decides.
type latest[T comparable] struct {
	field    func(*Settings) *T
	fallback T
	// These may be nil.
	parse  func(string) (T, error)
	bounds func(T) error
	text   func(T) string
}

func (v latest[T]) isSet(s *Settings) bool             { return *v.field(s) != *new(T) }
func (v latest[T]) clear(s *Settings)                  { *v.field(s) = *new(T) }
func (v latest[T]) copy(to, from *Settings)            { *v.field(to) = *v.field(from) }
func (v latest[T]) merge(s, layer *Settings, _ string) { v.copy(s, layer) }

func (v latest[T]) set(s *Settings, text string) (err error) {
	*v.field(s), err = parseAs(v.parse, text)
	return err
}

func (v latest[T]) fillDefault(s *Settings) bool {
	if v.isSet(s) {
		return false
	}
	*v.field(s) = v.fallback
	return v.isSet(s)
}

func (v latest[T]) check(s *Settings) error {
	if v.bounds == nil || !v.isSet(s) {
		return nil
	}
	return v.bounds(*v.field(s))
}

func (v latest[T]) entries(s *Settings) []Entry {
	switch {
	case !v.isSet(s):
		return nil
	case v.text != nil:
		return []Entry{{Value: v.text(*v.field(s))}}
	default:
		return []Entry{{Value: fmt.Sprint(*v.field(s))}}
	}
}

// Choice adds a value to a list, or takes back what a lower layer added.
type Choice[T comparable] struct {
	Value  T      `json:"value"`
	Off    bool   `json:"off,omitempty"`
	Source string `json:"source,omitempty"`
}

// Values returns the values that choices add.
func Values[T comparable](choices []Choice[T]) (on []T) {
	for _, c := range choices {
		if !c.Off {
			on = append(on, c.Value)
		}
	}
	return on
}

// additive is a list to which each layer adds, and from which it can take.
type additive[T comparable] struct {
	field  func(*Settings) *[]Choice[T]
	parse  func(string) (T, error) // may be nil
	bounds func([]T) error         // likewise
	// clash, if set, reports whether a value displaces a different, older one.
	clash func(older, newer T) bool
}

func (v additive[T]) isSet(s *Settings) bool   { return len(*v.field(s)) > 0 }
func (v additive[T]) clear(s *Settings)        { *v.field(s) = nil }
func (v additive[T]) copy(to, from *Settings)  { *v.field(to) = *v.field(from) }
func (additive[T]) fillDefault(*Settings) bool { return false }

func (v additive[T]) check(s *Settings) error {
	if v.bounds == nil {
		return nil
	}
	return v.bounds(Values(*v.field(s)))
}

func (v additive[T]) set(s *Settings, text string) error {
	item, err := parseAs(v.parse, text)
	*v.field(s) = append(*v.field(s), Choice[T]{Value: item})
	return err
}

func (v additive[T]) merge(s, layer *Settings, source string) {
	all := slices.Clone(*v.field(s))
	for _, c := range *v.field(layer) {
		all = slices.DeleteFunc(all, func(old Choice[T]) bool {
			return old.Value == c.Value || !old.Off && v.clash != nil && v.clash(old.Value, c.Value)
		})
		if c.Source = cmp.Or(c.Source, source); !c.Off || source == "" {
			all = append(all, c)
		}
	}
	*v.field(s) = append([]Choice[T](nil), all...) // nil if empty, as when it is read back
}

func (v additive[T]) entries(s *Settings) (all []Entry) {
	for _, c := range *v.field(s) {
		all = append(all, Entry{Value: fmt.Sprint(c.Value), Source: c.Source})
	}
	return all
}

// rules are the network's rules. Each layer's follow those of the lower ones, and the last match wins.
type rules struct{ deny bool }

func (rules) isSet(s *Settings) bool { return len(s.Network.Rules)+len(s.Network.Only) > 0 }
func (rules) clear(s *Settings)      { s.Network.Rules, s.Network.Only = nil, nil }
func (rules) copy(to, from *Settings) {
	to.Network.Rules, to.Network.Only = from.Network.Rules, from.Network.Only
}
func (rules) fillDefault(*Settings) bool { return false }

func (v rules) set(s *Settings, text string) error {
	parsed, err := ParseRules([]string{text}, v.deny)
	s.Network.Rules = append(s.Network.Rules, parsed...)
	return err
}

func (rules) merge(s, layer *Settings, source string) {
	added := slices.Clone(layer.Network.Rules)
	for i := range added {
		added[i].Source = cmp.Or(added[i].Source, source)
	}
	s.Network.Rules = policy.Merge(s.Network.Rules, added)
	if len(layer.Network.Only) > 0 {
		s.Network.Only = layer.Network.Only
	}
}

func (rules) check(s *Settings) error {
	for _, rule := range s.Network.Rules {
		if err := rule.Host.CheckAllowable(); err != nil && !rule.Deny {
			return err
		}
	}
	return nil
}

func (rules) entries(s *Settings) (all []Entry) {
	for _, rule := range s.Network.Rules {
		all = append(all, Entry{map[bool]string{false: "allow", true: "deny"}[rule.Deny], rule.Host.String(), rule.Source})
	}
	return all
}
