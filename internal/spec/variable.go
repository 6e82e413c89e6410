package spec

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
)

// maxVariables bounds the bytes of all variables together. Linux takes no longer single one.
const maxVariables = 128 * KiB

// Variable is an environment variable for every command of a sandbox.
type Variable struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func (v Variable) String() string { return v.Name + "=" + v.Value }

func (v Variable) hasNameOf(other Variable) bool { return v.Name == other.Name }

func parseVariable(text string) (Variable, error) {
	name, value, _ := strings.Cut(text, "=")
	if strings.Contains(value, "\x00") {
		return Variable{}, errors.New("a variable cannot hold a NUL")
	}
	return Variable{name, value}, CheckVariable(name)
}

func removeVariable(s *Settings, name string) error {
	s.Env = append(s.Env, Choice[Variable]{Value: Variable{Name: name}, Off: true})
	return CheckVariable(name)
}

func checkVariables(all []Variable) error {
	var size Size
	for _, v := range all {
		size += Size(len(v.String()) + 1)
	}
	if size > maxVariables {
		return hint.With(fmt.Errorf("the variables take more than %v", maxVariables), "put the large values into files")
	}
	return nil
}
