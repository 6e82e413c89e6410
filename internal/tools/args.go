package tools

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sandbox/sandbox/internal/suggest"
)

// Input returns all of the caller's standard input. Many callers never close theirs, so it is read
// only by a call that needs it.
type Input func() ([]byte, error)

// invocation is the words after an action's name, parsed.
type invocation struct {
	args             json.RawMessage
	input            []byte
	out              string
	async, wantsHelp bool
}

func (a Action) parse(words []string, input Input) (invocation, error) {
	// JSON encoding would alter such a word, and what is approved must be what runs.
	if slices.ContainsFunc(words, func(word string) bool { return !utf8.ValidString(word) }) {
		return invocation{}, errors.New("an argument is not UTF-8")
	}
	if a.verbatim {
		return a.parseVerbatim(words, input)
	}
	p := parser{Action: a, values: map[string]json.RawMessage{}, lists: map[string][]json.RawMessage{}}
	p.out = a.Saves
	if err := p.readWords(words); err != nil || p.wantsHelp {
		return p.invocation, err
	}
	for name, list := range p.lists {
		p.values[name] = encode(list)
	}
	if p.dash || len(p.values) == 0 && (a.needsArgs || slices.ContainsFunc(a.Params, func(p Param) bool { return p.Required })) {
		data, err := input()
		if err := cmp.Or(err, p.readJSON(data)); err != nil {
			return p.invocation, err
		}
	}
	for _, param := range a.Params {
		if param.Required && p.values[param.Name] == nil {
			return p.invocation, fmt.Errorf("%s is missing", param.label())
		}
	}
	p.args = encode(p.values)
	return p.invocation, nil
}

// parseVerbatim parses a host command's words. It recognises --async and --help only before the first word.
func (a Action) parseVerbatim(words []string, input Input) (in invocation, err error) {
	for len(words) > 0 && (words[0] == "--async" || words[0] == "--help") {
		in.async, in.wantsHelp, words = in.async || words[0] == "--async", in.wantsHelp || words[0] == "--help", words[1:]
	}
	if len(words) > 0 && words[0] == "--" {
		words = words[1:]
	}
	if in.args = encode(append([]string{}, words...)); a.input && !in.wantsHelp {
		in.input, err = input()
	}
	return in, err
}

type parser struct {
	Action
	invocation
	values map[string]json.RawMessage
	lists  map[string][]json.RawMessage
	dash   bool // "-" asks for JSON on standard input
}

func (p *parser) readWords(words []string) error {
	var bare []string
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		flag, value, hasValue := strings.Cut(strings.TrimPrefix(word, "--"), "=")
		// An action's own flag takes precedence over a built-in flag of the same name.
		param, known := p.param(flag)
		switch {
		case word == "--":
			bare, words = append(bare, words...), nil
		case word == "-":
			p.dash = true
		case word == "-h" || word == "--help" && !known:
			p.wantsHelp = true
			return nil
		case !strings.HasPrefix(word, "--"):
			bare = append(bare, word)
		case word == "--async" && !known:
			p.async = true
		case !known && (flag != "out" || p.Saves == "" && !p.anyFile):
			return p.unknown("--"+flag, func(p Param) string { return "--" + p.flag() })
		default:
			switch {
			case hasValue:
			case param.Kind == Boolean && (len(words) == 0 || words[0] != "true" && words[0] != "false"):
				value = "true"
			case len(words) == 0:
				return fmt.Errorf("--%s needs a value", flag)
			default:
				value, words = words[0], words[1:]
			}
			if !known {
				p.out = value
			} else if err := p.set(param, value); err != nil {
				return err
			}
		}
	}
	return p.readBare(bare)
}

func (p *parser) readBare(words []string) error {
	for _, param := range p.Params {
		for len(words) > 0 && param.Positional && (param.List || p.values[param.Name] == nil) {
			if err := p.set(param, words[0]); err != nil {
				return err
			}
			words = words[1:]
		}
	}
	if len(words) > 0 {
		return fmt.Errorf("%.60q follows no flag", words[0])
	}
	return nil
}

func (p *parser) set(param Param, word string) error {
	if !param.List && p.values[param.Name] != nil {
		return fmt.Errorf("--%s is given twice", param.flag())
	}
	value := param.fromWord(word)
	if err := param.check(bytes.TrimSpace(value)); err != nil {
		return err
	}
	if param.List {
		p.lists[param.Name] = append(p.lists[param.Name], value)
	} else {
		p.values[param.Name] = value
	}
	return nil
}

// readJSON adds the members of an object to what the flags gave.
func (p *parser) readJSON(data []byte) error {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(data, &members); err != nil || !utf8.Valid(data) {
		return errors.New("standard input is not one JSON object")
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		param, known := p.param(name)
		value := members[name]
		elements := []json.RawMessage{bytes.Clone(value)}
		switch {
		case !known && !p.Open:
			return p.unknown(name, func(p Param) string { return p.Name })
		case !known:
			param = Param{Name: name}
		case string(value) == "null" && param.Kind != JSON:
			continue
		case param.List && json.Unmarshal(value, &elements) != nil:
			return fmt.Errorf("%s must be an array", name)
		}
		if p.values[param.Name] != nil {
			return fmt.Errorf("--%s is given twice", param.flag())
		}
		for _, element := range elements {
			if err := param.check(element); err != nil {
				return err
			}
		}
		p.values[param.Name] = value
	}
	return nil
}

func (a Action) param(name string) (Param, bool) {
	at := slices.IndexFunc(a.Params, func(p Param) bool { return p.Name == name })
	if at < 0 {
		at = slices.IndexFunc(a.Params, func(p Param) bool { return p.flag() == name })
	}
	if at < 0 {
		return Param{}, false
	}
	return a.Params[at], true
}

func (a Action) unknown(typed string, spell func(Param) string) error {
	var known []string
	for _, p := range a.Params {
		known = append(known, spell(p))
	}
	return fmt.Errorf("there is no argument %.60q%s", typed, didYouMean(typed, known))
}

// label names p as a usage line does.
func (p Param) label() string {
	if p.Positional {
		return strings.ToUpper(p.flag())
	}
	return "--" + p.flag()
}

// didYouMean returns the end of a message about a name that is not known.
func didYouMean(typed string, known []string) string {
	if name := suggest.Likely(typed, known); name != "" {
		return "; did you mean " + name + "?"
	}
	return ""
}
