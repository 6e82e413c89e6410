package sandbox

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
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
	return Target{Name: m.ownName(project), Project: project}, nil
}

// owner has the fields that a record of any release has. So one of a later release
// is found, and refused by name.
type owner struct {
	Project    string `json:"project"`
	ProjectKey string `json:"project_key"`
	Own        bool   `json:"own"`
}

func (d dir) owner() (owner, error) { return durable.ReadJSON[owner](d.record(), math.MaxInt) }

// ownName returns the name that the project's default sandbox has, or will get:
// that of its folder, with a suffix if another has taken that.
func (m *Manager) ownName(project string) string {
	key := m.projects().Find(project)
	read := func(name string) (o owner, isOurs bool, err error) {
		o, err = m.dir(name).owner()
		r := record{Project: o.Project, ProjectKey: o.ProjectKey}.followProject(m.Home)
		if isOurs = err == nil && key != "" && r.projectKey() == key; isOurs && r.ProjectKey == "" {
			_, _ = m.projects().Key(project) // from now on it is found after a move
		}
		return o, isOurs, err
	}
	plain := nameFromFolder(filepath.Base(project))
	suffixed := func(text string) string { return fmt.Sprintf("%s-%.3x", plain, sha256.Sum256([]byte(text))) }
	if _, isOurs, err := read(suffixed(project)); isOurs || err != nil && m.exists(suffixed(project)) {
		return suffixed(project)
	}
	if _, isOurs, _ := read(plain); isOurs && plain != defaultName {
		return plain
	}
	// The project's folder may have had another name.
	for _, name := range m.Names() {
		if o, isOurs, _ := read(name); isOurs && o.Own {
			return name
		}
	}
	if plain != defaultName && !m.exists(plain) {
		return plain
	}
	name := suffixed(project)
	for m.exists(name) {
		name = suffixed(name)
	}
	return name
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
