package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"
)

// Param describes one argument of an action. The guest gives it as a flag, or
// with the others as one JSON object on standard input.
type Param struct {
	// Name is the name of the JSON member. The flag for maxCount or max_count is --max-count.
	Name     string `json:"name"`
	Help     string `json:"help,omitempty"`
	Kind     Kind   `json:"kind"`
	Required bool   `json:"required,omitempty"`
	// List makes the argument an array of Kind, and its flag repeatable.
	List bool `json:"list,omitempty"`
	// Positional lets the argument be given without its flag, in the order of the Params.
	Positional bool `json:"positional,omitempty"`
	// Choices, if not empty, lists the allowed values.
	Choices []string `json:"choices,omitempty"`
}

// Kind is the type of a Param.
type Kind string

// The kinds of Param.
const (
	Text    Kind = "text"
	Integer Kind = "integer"
	Number  Kind = "number"
	Boolean Kind = "boolean"  // a flag without a value
	Span    Kind = "duration" // text such as "90s"
	JSON    Kind = "json"     // any value; a word that is not JSON is a string
)

// Duration is the type of a field for a Span.
type Duration struct{ time.Duration }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	d.Duration, err = time.ParseDuration(string(text))
	return err
}

// Define returns an action whose Params are the fields of the struct A:
//
//	type clickArgs struct {
//		Lease   string `json:"lease" is:"required" help:"from acquire"`
//		Element int    `json:"element" is:"required,positional" help:"its number in the page"`
//		Button  string `json:"button" choices:"left,right" help:"left, unless given"`
//	}
//
// A field is a string, integer, float, bool, Duration or json.RawMessage, a
// slice of or a pointer to one, or an embedded struct of such fields.
func Define[A any](name, summary string, run func(context.Context, *Call, A) (Result, error)) Action {
	return Action{Name: name, Summary: summary, Params: paramsOf(reflect.TypeFor[A]()), Run: func(ctx context.Context, call *Call) (Result, error) {
		var args A
		if err := json.Unmarshal(call.Args, &args); err != nil {
			return Result{}, WithExit(fmt.Errorf("an argument is out of range: %w", err), ExitUsage)
		}
		return run(ctx, call, args)
	}}
}

// validateAs returns an Action.validate for the arguments of Define.
func validateAs[A any](check func(A) error) func(json.RawMessage) error {
	return func(data json.RawMessage) error {
		var args A
		if err := json.Unmarshal(data, &args); err != nil {
			return err
		}
		return check(args)
	}
}

func paramsOf(fields reflect.Type) (params []Param) {
	for _, field := range reflect.VisibleFields(fields) {
		if field.Anonymous {
			continue
		}
		is, t := strings.Split(field.Tag.Get("is"), ","), field.Type
		p := Param{Help: field.Tag.Get("help"), Required: slices.Contains(is, "required"), Positional: slices.Contains(is, "positional")}
		p.Name, _, _ = strings.Cut(field.Tag.Get("json"), ",")
		if choices := field.Tag.Get("choices"); choices != "" {
			p.Choices = strings.Split(choices, ",")
		}
		if p.List = t.Kind() == reflect.Slice && t != reflect.TypeFor[json.RawMessage](); p.List || t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		switch zero := reflect.Zero(t); {
		case t == reflect.TypeFor[Duration]():
			p.Kind = Span
		case t.Kind() == reflect.String:
			p.Kind = Text
		case t.Kind() == reflect.Bool:
			p.Kind = Boolean
		case zero.CanInt() || zero.CanUint():
			p.Kind = Integer
		case zero.CanFloat():
			p.Kind = Number
		default:
			p.Kind = JSON
		}
		params = append(params, p)
	}
	return params
}

// flag returns the name of p on a command line, without its dashes.
func (p Param) flag() string {
	var flag strings.Builder
	last := '-'
	for _, r := range p.Name {
		if r == '_' || r == ' ' {
			r = '-'
		}
		if unicode.IsUpper(r) && (unicode.IsLower(last) || unicode.IsDigit(last)) {
			flag.WriteByte('-')
		}
		flag.WriteRune(unicode.ToLower(r))
		last = r
	}
	return flag.String()
}

// fromWord returns the value that a word on a command line stands for, which may not fit p.
func (p Param) fromWord(word string) json.RawMessage {
	if p.Kind != Text && p.Kind != Span && json.Valid([]byte(word)) {
		return json.RawMessage(word)
	}
	return encode(word)
}

// check says why one value, or one element of a list, does not fit p.
func (p Param) check(value json.RawMessage) error {
	text, want := string(value), ""
	isText := value[0] == '"' && json.Unmarshal(value, &text) == nil
	isNumber := value[0] == '-' || '0' <= value[0] && value[0] <= '9'
	switch {
	case depth(value) > maxDepth:
		want = fmt.Sprintf("nested at most %d deep", maxDepth)
	case p.Kind == Text && !isText:
		want = "text"
	case p.Kind == Integer && (!isNumber || strings.ContainsAny(text, ".eE")):
		want = "a whole number"
	case p.Kind == Number && !isNumber:
		want = "a number"
	case p.Kind == Boolean && (isText || text != "true" && text != "false"):
		want = "true or false"
	case p.Kind == Span && (!isText || json.Unmarshal(value, &Duration{}) != nil):
		want = "a duration such as 90s or 5m"
	case len(p.Choices) > 0 && !slices.Contains(p.Choices, text):
		want = "one of " + strings.Join(p.Choices, ", ")
	default:
		return nil
	}
	return fmt.Errorf("--%.60s must be %s, not %.60s", p.flag(), want, value)
}

// maxDepth keeps arguments shallow enough to be indented, and to be embedded in other JSON.
const maxDepth = 64

// depth returns how deeply valid JSON is nested.
func depth(value json.RawMessage) (deepest int) {
	now, inText := 0, false
	for i := 0; i < len(value); i++ {
		switch b := value[i]; {
		case b == '\\':
			i++
		case b == '"':
			inText = !inText
		case inText:
		case b == '[' || b == '{':
			now++
			deepest = max(deepest, now)
		case b == ']' || b == '}':
			now--
		}
	}
	return deepest
}

// encode returns v as JSON that a person can read: < and & are not escaped.
func encode[T any](v T) json.RawMessage {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(v) // these types always encode, and raw JSON has been checked
	return json.RawMessage(strings.TrimSuffix(out.String(), "\n"))
}
