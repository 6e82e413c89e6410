package state

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/suggest"
)

const (
	// DefaultName is the sandbox that commands mean outside a project.
	DefaultName   = "default"
	maxNameLength = 63 // a name is the guest's hostname
)

// ErrNotFound reports a name that no sandbox has.
var ErrNotFound = errcode.NotFound.New("there is no sandbox")

// Dir returns the directory for a name, which need not exist. It refuses a name that is not valid.
func (h Home) Dir(name string) (Dir, error) {
	if err := CheckName(name); err != nil {
		return "", err
	}
	return h.dir(name), nil
}

// All returns the sandboxes, in the order of their names.
func (h Home) All() (all []Dir) {
	entries, _ := os.ReadDir(h.sandboxes())
	for _, entry := range entries {
		if entry.IsDir() && CheckName(entry.Name()) == nil {
			all = append(all, h.dir(entry.Name()))
		}
	}
	return all
}

// Names returns the names of the sandboxes, in order.
func (h Home) Names() (names []string) {
	for _, d := range h.All() {
		names = append(names, d.Name())
	}
	return names
}

// Exists reports whether there is such a sandbox.
func (d Dir) Exists() bool { return exists(d) }

// CheckExists returns ErrNotFound, with a guess at what was meant, unless there is such a sandbox.
func (d Dir) CheckExists() error {
	if d.Exists() {
		return nil
	}
	err := fmt.Errorf("%w named %q", ErrNotFound, d.Name())
	if near := suggest.Likely(d.Name(), d.Home().Names()); near != "" {
		return hint.With(err, "did you mean %q? `sandbox ls` lists them all", near)
	}
	return hint.With(err, "create it with `sandbox up %s`, or see `sandbox ls`", d.Name())
}

// DefaultOf returns the default sandbox of a project, or the place that it will
// get: the name of the project's folder, with a suffix if another has taken that.
func (h Home) DefaultOf(project string) Dir {
	if project == "" {
		return h.dir(DefaultName)
	}
	key := h.Projects().Find(project)
	read := func(d Dir) (r Record, isOurs bool, err error) {
		r, err = d.ReadOwner()
		r = h.FollowProject(r)
		if isOurs = err == nil && key != "" && r.ProjectID() == key; isOurs && r.ProjectKey == "" {
			_, _ = h.Projects().Key(project) // from now on it is found after a move
		}
		return r, isOurs, err
	}
	name := nameFromFolder(filepath.Base(project))
	suffixed := func(text string) Dir { return h.dir(fmt.Sprintf("%s-%.3x", name, sha256.Sum256([]byte(text)))) }
	plain, other := h.dir(name), suffixed(project)
	if _, isOurs, err := read(other); isOurs || err != nil && other.Exists() {
		return other
	}
	if _, isOurs, _ := read(plain); isOurs && name != DefaultName {
		return plain
	}
	// The project's folder may have had another name.
	for _, d := range h.All() {
		if r, isOurs, _ := read(d); isOurs && r.IsDefault {
			return d
		}
	}
	if name != DefaultName && !plain.Exists() {
		return plain
	}
	for other.Exists() {
		other = suffixed(other.Name())
	}
	return other
}

// numbered returns the directory for d's name with -n at its end.
func (d Dir) numbered(n int) Dir {
	name, suffix := d.Name(), fmt.Sprint("-", n)
	return d.Home().dir(name[:min(len(name), maxNameLength-len(suffix))] + suffix)
}

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

func isForeign(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune("-_.", r) }

// CheckName says what is wrong with the name of a sandbox, if anything.
func CheckName(name string) error { return checkName(name, "sandbox") }

// CheckTag is CheckName for a snapshot.
func CheckTag(tag string) error { return checkName(tag, "snapshot") }

func checkName(name, what string) error {
	if name == "" || len(name) > maxNameLength || !isAlphanumeric(rune(name[0])) || strings.ContainsFunc(name, isForeign) {
		return hint.With(errcode.Usage.Wrap(fmt.Errorf("%q cannot name a %s", name, what)),
			"use up to %d letters, digits, '-', '_' and '.', beginning with a letter or digit", maxNameLength)
	}
	return nil
}

func nameFromFolder(folder string) string {
	name := strings.Join(strings.FieldsFunc(folder, isForeign), "-")
	name = strings.TrimFunc(name[:min(len(name), 40)], func(r rune) bool { return !isAlphanumeric(r) })
	return cmp.Or(name, "project")
}
