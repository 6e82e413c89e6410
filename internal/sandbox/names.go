package sandbox

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/hint"
)

const (
	defaultName     = "default"
	throwawayPrefix = "run-"
	maxNameLength   = 63 // it is the guest's hostname
)

// ErrNotFound reports a name that no sandbox has.
var ErrNotFound = errors.New("there is no sandbox")

// Target is the sandbox that a command means.
type Target struct {
	Name string
	// Named is whether the user gave the name, rather than the directory implying it.
	Named bool
	// Project is the project that the command was run in, or "".
	Project string
}

// Target returns the sandbox called name or, if that is "", the project's own.
func (m *Manager) Target(name, project string) (Target, error) {
	switch {
	case name != "":
		return Target{name, true, project}, CheckName(name)
	case project == "":
		return Target{Name: defaultName}, nil
	}
	// A project gets the name of its folder unless another has taken that.
	plain := nameFromFolder(filepath.Base(project))
	unique := fmt.Sprintf("%s-%.3x", plain, sha256.Sum256([]byte(project)))
	// A record of any release has this field, so a newer one is found, and refused by name.
	r, err := durable.ReadJSON[struct{ Project string }](m.dir(plain).record(), math.MaxInt)
	isFree := errors.Is(err, fs.ErrNotExist) && !m.exists(unique)
	if plain != defaultName && (isFree || err == nil && r.Project == project && !m.exists(unique)) {
		return Target{Name: plain, Project: project}, nil
	}
	return Target{Name: unique, Project: project}, nil
}

func (m *Manager) exists(name string) bool { return exists(string(m.dir(name))) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

func isForeign(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune("-_.", r) }

// CheckName says what is wrong with a name, if anything.
func CheckName(name string) error { return check(name, "sandbox") }

// CheckTag is CheckName for a snapshot.
func CheckTag(tag string) error { return check(tag, "snapshot") }

func check(name, what string) error {
	if name == "" || len(name) > maxNameLength || !isAlphanumeric(rune(name[0])) || strings.ContainsFunc(name, isForeign) {
		return hint.With(fmt.Errorf("%q cannot name a %s", name, what),
			"use up to %d letters, digits, '-', '_' and '.', beginning with a letter or digit", maxNameLength)
	}
	return nil
}

func nameFromFolder(folder string) string {
	name := strings.Join(strings.FieldsFunc(folder, isForeign), "-")
	name = strings.TrimFunc(name[:min(len(name), 40)], func(r rune) bool { return !isAlphanumeric(r) })
	return cmp.Or(name, "project")
}

// notFound guesses what the user meant.
func (m *Manager) notFound(name string) error {
	err := fmt.Errorf("%w named %q", ErrNotFound, name)
	distance := func(other string) int {
		return levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(other))
	}
	if names := m.Names(); len(names) > 0 {
		near := slices.MinFunc(names, func(a, b string) int { return distance(a) - distance(b) })
		if distance(near) <= min(2, len(name)-1) || strings.HasPrefix(near, name) {
			return hint.With(err, "did you mean %q? `sandbox ls` lists them all", near)
		}
	}
	return hint.With(err, "create it with `sandbox up %s`, or see `sandbox ls`", name)
}
