package git

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Attributes holds the lines of .gitattributes files. If two set the same attribute of a file,
// the later one wins.
type Attributes []attributeRule

type attributeRule struct {
	ignoreRule
	macro  string // in place of a pattern
	values map[string]string
}

// The values of an attribute that is written as "name" and as "-name".
const (
	AttributeSet   = "true"
	AttributeUnset = "false"
)

// Attributes returns the rules of w, given those of its .gitattributes files, outermost first.
func (w WorkTree) Attributes(files Attributes) Attributes {
	own, _ := os.ReadFile(filepath.Join(w.CommonDir, "info", "attributes"))
	rules := append(Attributes{}.With("[attr]binary -diff -merge -text\n"+w.userRules("attributesfile", "attributes"), ""), files...).With(string(own), "")
	macros := map[string]map[string]string{}
	for _, r := range rules {
		if r.macro != "" {
			macros[r.macro] = r.values
		}
	}
	rules = slices.DeleteFunc(rules, func(r attributeRule) bool { return r.macro != "" })
	for _, r := range rules {
		for range len(macros) { // one macro may name another
			for macro, values := range macros {
				for name, value := range values {
					if _, overridden := r.values[name]; r.values[macro] == AttributeSet && !overridden {
						r.values[name] = value
					}
				}
			}
		}
	}
	return rules
}

// With returns the rules followed by the lines of text, which apply below dir. dir is "" or
// ends in "/".
func (rules Attributes) With(text, dir string) Attributes {
	rules = slices.Clip(rules)
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		fields := strings.Fields(line)
		line = strings.TrimSpace(line)
		if quoted, err := strconv.QuotedPrefix(line); err == nil && line[0] == '"' {
			pattern, _ := strconv.Unquote(quoted)
			fields = append([]string{pattern}, strings.Fields(line[len(quoted):])...)
		}
		if len(fields) < 2 {
			continue
		}
		r := attributeRule{values: map[string]string{}}
		// doublestar has no named classes, and this is how LFS writes a space.
		patterns := Patterns{}.With(strings.ReplaceAll(fields[0], "[[:space:]]", "[ \t]"), dir)
		if macro, ok := strings.CutPrefix(fields[0], "[attr]"); ok {
			r.macro = macro
		} else if len(patterns) == 1 && !patterns[0].negated {
			r.ignoreRule = patterns[0]
		} else {
			continue
		}
		for _, field := range fields[1:] {
			switch name, value, hasValue := strings.Cut(field, "="); {
			case field[0] == '-':
				r.values[name[1:]] = AttributeUnset
			case field[0] == '!':
				r.values[name[1:]] = ""
			case hasValue:
				r.values[name] = value
			default:
				r.values[name] = AttributeSet
			}
		}
		rules = append(rules, r)
	}
	return rules
}

// Value returns an attribute of the file at p, or "" if that is not specified.
func (rules Attributes) Value(p, name string) string {
	for _, r := range slices.Backward(rules) {
		if value, ok := r.values[name]; ok && strings.HasPrefix(p, r.dir) && r.matches(p, false) {
			return value
		}
	}
	return ""
}

// Values returns, in order, each value that some rule gives an attribute.
func (rules Attributes) Values(name string) (values []string) {
	for _, r := range rules {
		if value := r.values[name]; value != "" && value != AttributeSet && value != AttributeUnset {
			values = append(values, value)
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}
