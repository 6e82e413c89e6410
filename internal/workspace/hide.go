package workspace

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/git"
)

// Hidden is a file, or with a final "/" a folder, that stays out of the guest
// although git may not ignore it.
type Hidden struct {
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

// bounds are the rules besides git's.
type bounds struct {
	hide, include git.Patterns
	private       []string // as named from the top
}

func patterns(lines []string) git.Patterns { return git.Patterns{}.With(strings.Join(lines, "\n"), "") }

func (p Project) bounds() bounds {
	b := bounds{hide: patterns(p.Hide), include: patterns(p.Include)}
	private := p.Private
	if w, ok := git.WorkTreeAt(p.Dir); ok {
		private = append(slices.Clip(private), w.GitDir, w.CommonDir) // neither need be called .git
	}
	for _, dir := range private {
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			dir = resolved
		}
		if name, inside := within(p.Dir, dir); inside && name != "" {
			b.private = append(b.private, name)
		}
	}
	return b
}

// isPrivate takes no account of case, since the filesystem may not.
func (b bounds) isPrivate(p string) bool {
	return strings.EqualFold(p, stagingName) || slices.ContainsFunc(b.private, func(dir string) bool { return strings.EqualFold(dir, p) })
}

// forbids reports whether p is out of a guest's reach whatever is there.
func (b bounds) forbids(p string) bool {
	if !git.ValidPath(p) || strings.Contains(p, "\x00") {
		return true
	}
	decided, hidden := false, false
	for isDir := false; p != "."; p, isDir = path.Dir(p), true {
		switch {
		case b.isPrivate(p):
			return true
		case decided:
		case b.include.Match(p, isDir):
			decided = true
		case b.hide.Match(p, isDir):
			decided, hidden = true, true
		}
	}
	return hidden
}
