package spec

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
)

// Setting is one row of Table.
type Setting struct {
	// Name is its key in Resolved.Sources, and its label in `status` unless Label is set.
	Name, Label string
	// Input sets it. More are further flags and keys that add to the same value.
	Input
	More []Input
	// Files says which settings files may have its keys.
	Files Files
	// Harmless keys take effect without `sandbox trust`.
	Harmless bool
	// Change says what it takes to give an existing sandbox another value.
	Change Change
	// OnlyUp keeps its flag from `run` and `reset`.
	OnlyUp bool
	// Replaces names a setting that this one unsets.
	Replaces string

	// value is its field of Settings, with its default and its merge rule.
	value value
	// differs completes "NAME is running with", or returns "" if have will do.
	differs func(have, want string) string
}

// Input is a flag, a key of the settings files and an environment variable. Any may be missing.
type Input struct {
	Flag, Short, Usage string
	Key                string // dotted
	Variable           string
	Form               Form
	// Choices, if set, are all the values that it takes.
	Choices []string

	// set stores one value. If it is nil, the Setting's own parser does.
	set func(s *Settings, text string) error
	// normal returns the spelling of a valid value that trust records.
	normal func(text string) string
}

// Form is what an Input takes.
type Form int

// The forms of an Input.
const (
	Text         Form = iota
	Number            // a whole number, without quotes in a file
	Switch            // true or false, likewise; its flag needs no value
	List              // any number of values
	Path              // a path, which is made absolute
	FileContents      // the name of a file, which stands for its text
	Variables         // any number of KEY=VALUE, which in a file are a table
)

// IsRepeated reports whether an Input of this form takes several values.
func (f Form) IsRepeated() bool { return f == List || f == Variables }

// Files is a set of settings files.
type Files int

// The settings files. What decides the boundary around a guest is for UserFile only.
const (
	ProjectFile Files = 1 << iota
	UserFile
	BothFiles = ProjectFile | UserFile
)

// Change is what it takes to change a setting of an existing sandbox.
type Change int

// The kinds of Change.
const (
	Live   Change = iota // it takes effect while the sandbox runs
	Reboot               // `up --restart`
	Reset                // `sandbox reset`
)

// Inputs returns all the ways to set s, in the order in which they count.
func (s Setting) Inputs() []Input { return append([]Input{s.Input}, s.More...) }

// Set stores in settings one value that was given for an input of s.
func (s Setting) Set(settings *Settings, input Input, text string) error {
	if input.set != nil {
		return input.set(settings, text)
	}
	if err := s.value.set(settings, text); err != nil || len(s.More) > 0 {
		return err // a value in several parts is checked once it is whole
	}
	return s.check(settings)
}

// Default returns the value that holds unless another is asked for, or "".
func (s Setting) Default() string { return s.text(Defaults) }

// Normal returns a valid value in the spelling that trust records.
func (i Input) Normal(text string) string {
	if i.normal == nil {
		return text
	}
	return i.normal(text)
}

func (s Setting) text(settings Settings) string {
	if entries := s.value.entries(&settings); len(entries) > 0 {
		return entries[0].Value
	}
	return ""
}

func (s Setting) check(settings *Settings) error {
	if text := s.text(*settings); s.Choices != nil && text != "" && !slices.Contains(s.Choices, text) {
		return hint.With(fmt.Errorf("there is no %s %q", strings.ReplaceAll(s.Key, ".", " "), text), "use one of %s", strings.Join(s.Choices, ", "))
	}
	return s.value.check(settings)
}

// Lookup returns the setting with this name, which must be in Table.
func Lookup(name string) Setting {
	return Table[slices.IndexFunc(Table, func(s Setting) bool { return s.Name == name })]
}

// Defaults are the settings that hold unless others are asked for.
var Defaults = func() (defaults Settings) {
	for _, s := range Table {
		s.value.fillDefault(&defaults)
	}
	return defaults
}()

// Check returns the first mistake in the settings that s sets.
func (s Settings) Check() error {
	for _, setting := range Table {
		if err := setting.check(&s); err != nil {
			return err
		}
	}
	switch {
	case s.Profile != "" && s.Image != "":
		return hint.With(errors.New("there is both a profile and an image"), "keep one of them")
	case s.Init == OwnInit && s.Profile == Desktop:
		return hint.With(errors.New("a desktop needs systemd as its init"), "leave init unset")
	}
	return nil
}

// Differences lists the settings that differ between have and want, and need this kind of change.
// Each entry completes "NAME is running with".
func Differences(have, want Settings, change Change) (all []string) {
	for _, s := range Table {
		if old, now := s.text(have), s.text(want); s.Change == change && old != now {
			describe := s.differs
			if describe == nil {
				describe = format("the " + s.Name + " %q, not %q")
			}
			if text := describe(old, now); text != "" {
				all = append(all, text)
			}
		}
	}
	return all
}

func format(layout string) func(have, want string) string {
	return func(have, want string) string { return fmt.Sprintf(layout, have, want) }
}
