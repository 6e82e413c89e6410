package secrets

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
)

// MaxValue is the size of the largest value. Few servers take a longer header.
const MaxValue = 16 << 10

// MaxInput is how many bytes of an input to read: the largest value, the BOM and newline that are
// stripped from it, and one byte more to detect a value that is too long.
const MaxInput = len(byteOrderMark) + MaxValue + len("\r\n") + 1

const byteOrderMark = "\ufeff"

// Value returns the value of the secret called name. It may ask the user to
// unlock the keyring, or run a command that prompts on the terminal.
func (s Store) Value(ctx context.Context, name string) (string, error) {
	c, err := s.read()
	if err != nil {
		return "", err
	}
	e, err := c.get(name)
	if err != nil {
		return "", err
	}
	switch e.Source {
	case FromEnv:
		return e.fromEnv(s.Env)
	case FromCommand:
		return e.fromCommand(ctx, s.Env)
	}
	identity, err := s.identity(ctx, c.Key, mayPrompt)
	if err != nil {
		return "", fmt.Errorf("cannot decrypt %s: %w", name, err)
	}
	return e.open(identity)
}

// Known returns, by name, the values that can be read without prompting: it runs no command and
// leaves a locked keyring locked. On an error it still returns the values that it could read.
func (s Store) Known(ctx context.Context) (map[string]string, error) {
	c, err := s.read()
	if err != nil {
		return nil, err
	}
	values := map[string]string{}
	var stored []entry
	for _, e := range c.Secrets {
		switch e.Source {
		case Stored:
			stored = append(stored, e)
		case FromEnv:
			if value, err := e.fromEnv(s.Env); err == nil {
				values[e.Name] = value
			}
		}
	}
	if len(stored) == 0 {
		return values, nil
	}
	identity, err := s.identity(ctx, c.Key, mayStart)
	if err != nil {
		return values, err
	}
	for _, e := range stored {
		if value, failure := e.open(identity); failure == nil {
			values[e.Name] = value
		} else {
			err = failure
		}
	}
	return values, err
}

func (s Entry) fromEnv(env config.Env) (string, error) {
	text := env.Get(s.Variable)
	if text == "" {
		return "", hint.With(fmt.Errorf("%s comes from $%s, which is not set", s.Name, s.Variable),
			"export %s, or store the value with `sandbox secret set %s`", s.Variable, s.Name)
	}
	return s.clean(text)
}

// checkSource returns the value to encrypt, if the secret's source takes one.
func (s Entry) checkSource(value string) (string, error) {
	switch {
	case s.Source == Stored:
		return s.clean(value)
	case s.Source == FromEnv:
		return "", spec.CheckVariable(s.Variable)
	case s.Source == FromCommand && strings.TrimSpace(s.Command) != "":
		return "", nil
	}
	return "", hint.With(fmt.Errorf("%s has no source", s.Name), "give a value, a variable or a command")
}

// clean strips what editors and echo add, and refuses what cannot go into an
// HTTP header. Its errors never quote the text.
func (s Entry) clean(text string) (string, error) {
	value := strings.TrimPrefix(text, byteOrderMark)
	if line, ok := strings.CutSuffix(value, "\n"); ok {
		value = strings.TrimSuffix(line, "\r")
	}
	var flaw string
	next := "a secret goes into an HTTP header, so give one line of UTF-8 text"
	switch {
	case strings.TrimSpace(value) == "":
		flaw, next = "is empty", "check what should have supplied it"
	case len(value) > MaxValue:
		flaw = fmt.Sprintf("is longer than %d KiB", MaxValue>>10)
	case strings.Contains(value, "\n"):
		flaw, next = "has more than one line", "a secret goes into an HTTP header; `| head -n 1` keeps the first line"
	case !utf8.ValidString(value):
		flaw = "is not UTF-8"
	case strings.ContainsFunc(value, unicode.IsControl):
		flaw = "holds a control character"
	default:
		return value, nil
	}
	return "", hint.With(errors.New("the value of "+s.Name+" "+flaw), "%s", next)
}
