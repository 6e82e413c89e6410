// Package hide decides which of a project's files stay out of a guest: those that the
// user's patterns match, private folders, and files that look like credentials.
package hide

import (
	"path"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/safefs"
)

// Path is a file, or with a final "/" a folder, that stays out of the guest even if git does
// not ignore it.
type Path struct {
	Path   string `json:"path"`
	Reason Reason `json:"reason"`
}

// Reason says why something is hidden.
type Reason string

// The reasons for hiding.
const (
	EnvFile      Reason = "environment file"
	PrivateKey   Reason = "private key"
	Credentials  Reason = "credentials"
	Encrypted    Reason = "encrypted by git"
	OnceIgnored  Reason = "was ignored"
	Pattern      Reason = "hide pattern"
	GitDirectory Reason = "git directory"
	Unreadable   Reason = "unreadable"
	Vault        Reason = "memory vault"
)

// Rules are a project's hide and include patterns, and its private folders. They apply in
// addition to git's ignore rules.
type Rules struct {
	HidePatterns, IncludePatterns git.Patterns
	PrivateDirs                   []string // relative to the project
}

// NewRules parses hide and include, which are lines as in .gitignore.
func NewRules(hide, include []string) Rules {
	return Rules{HidePatterns: patterns(hide), IncludePatterns: patterns(include)}
}

func patterns(lines []string) git.Patterns { return git.Patterns{}.With(strings.Join(lines, "\n"), "") }

// IsPrivate reports whether p is a private folder or StagingDir. It ignores case, because the
// filesystem may.
func (b Rules) IsPrivate(p string) bool {
	return strings.EqualFold(p, StagingDir) || slices.ContainsFunc(b.PrivateDirs, func(dir string) bool { return strings.EqualFold(dir, p) })
}

// Forbids reports whether a guest may neither receive nor write p, whatever the file holds.
func (b Rules) Forbids(p string) bool {
	if !safefs.ValidPath(p) {
		return true
	}
	decided, hidden := false, false
	for isDir := false; p != "."; p, isDir = path.Dir(p), true {
		switch {
		case b.IsPrivate(p):
			return true
		case decided:
		case b.IncludePatterns.Match(p, isDir):
			decided = true
		case b.HidePatterns.Match(p, isDir):
			decided, hidden = true, true
		}
	}
	return hidden
}

// StagingDir is the folder in which files arrive, on either side, so that each one is put in
// place by a single rename.
const StagingDir = ".sandbox-incoming"
