package git

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
)

// ErrFiltered reports a file that git passes through a program, such as git-crypt,
// on its way into or out of history. This package runs no such program, and
// without it would store the file in the clear.
var ErrFiltered = errors.New("goes through the git filter")

// Filters finds the filter attribute of files. It reads each .gitattributes once, on first
// use, and is not safe for concurrent use.
type Filters struct {
	repo  *Repo
	byDir map[string]folderAttributes
}

type folderAttributes struct {
	files Attributes // of the .gitattributes in it and above it
	all   Attributes // with the user's and the repository's own
}

// Filters returns the filters as the work tree and the user's settings give them now.
func (r *Repo) Filters() *Filters { return &Filters{r, map[string]folderAttributes{}} }

// Of returns the name of a file's filter, or "". A conflict copy has that of its original.
func (f *Filters) Of(file string) string {
	dir, _ := path.Split(file)
	if name := f.in(dir).all.Value(file, "filter"); name != "" && name != AttributeSet && name != AttributeUnset {
		return name
	}
	if original, isCopy := ConflictOf(file); isCopy {
		return f.Of(original)
	}
	return ""
}

// in returns the rules for dir, which is "" or ends in "/".
func (f *Filters) in(dir string) folderAttributes {
	rules, known := f.byDir[dir]
	if known {
		return rules
	}
	if dir != "" {
		parent, _ := path.Split(strings.TrimSuffix(dir, "/"))
		rules = f.in(parent)
	}
	// As in git, an unreadable list sets nothing.
	if list, _ := os.ReadFile(filepath.Join(f.repo.Dir, dir, ".gitattributes")); len(list) > 0 || dir == "" {
		rules.files = rules.files.With(string(list), dir)
		rules.all = f.repo.workTree.Attributes(rules.files)
	}
	f.byDir[dir] = rules
	return rules
}

// CheckCommit fails with ErrFiltered if changes write a file that has a filter.
func (f *Filters) CheckCommit(changes []Change) error {
	for _, c := range changes {
		if name := f.Of(c.Path); name != "" && c.New.IsFile() {
			return hint.With(fmt.Errorf("%s %w %s, which sandbox does not run", c.Path, ErrFiltered, name),
				"commit that file with git while the filter is on; if it has no edit, `git status` in the vault is enough")
		}
	}
	return nil
}

// CheckEdit is CheckCommit that also refuses to remove such a file, whose text a
// command may have read from the work tree and written to another.
func (f *Filters) CheckEdit(changes []Change) error {
	for _, c := range changes {
		if name := f.Of(c.Path); name != "" {
			return hint.With(fmt.Errorf("%s %w %s, which sandbox does not run", c.Path, ErrFiltered, name),
				"make that change by hand, and commit it with git")
		}
	}
	return nil
}

// CheckCheckout fails with ErrFiltered if git would pass one of changes through a filter that
// is configured here. LFS is allowed, because git accepts its pointers as they are.
func (f *Filters) CheckCheckout(changes []Change) error {
	for _, c := range changes {
		if name := f.Of(c.Path); name != "" && name != "lfs" && len(f.repo.workTree.Settings().Section("filter").Subsection(name).Options) > 0 {
			return hint.With(fmt.Errorf("%s has changed elsewhere, and %w %s, which sandbox does not run", c.Path, ErrFiltered, name),
				"turn the filter off while you repeat the command, as `git-crypt lock` does")
		}
	}
	return nil
}
