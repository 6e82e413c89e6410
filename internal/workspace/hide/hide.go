package hide

import (
	"path"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/safefs"
)

// Path is a file, or with a final "/" a folder, that stays out of the guest
// although git may not ignore it.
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

// Rules are the rules besides git's.
type Rules struct {
	HidePatterns, IncludePatterns git.Patterns
	PrivateDirs                   []string // as named from the top
}

// NewRules parses hide and include, which are lines as in .gitignore.
func NewRules(hide, include []string) Rules {
	return Rules{HidePatterns: patterns(hide), IncludePatterns: patterns(include)}
}

func patterns(lines []string) git.Patterns { return git.Patterns{}.With(strings.Join(lines, "\n"), "") }

// IsPrivate takes no account of case, since the filesystem may not.
func (b Rules) IsPrivate(p string) bool {
	return strings.EqualFold(p, StagingDir) || slices.ContainsFunc(b.PrivateDirs, func(dir string) bool { return strings.EqualFold(dir, p) })
}

// Forbids reports whether p is out of a guest's reach whatever is there.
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

// StagingDir is the folder in which files arrive, on either side, so that each
// takes its place whole or not at all.
const StagingDir = ".sandbox-incoming"
