package workspace

import (
	"bytes"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sandbox/sandbox/internal/memory/git"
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

func isEnvName(name string) bool { return strings.HasPrefix(name, ".env") }

// secretName knows the secrets that cannot be told by their content.
func secretName(name string) Reason {
	switch {
	case isEnvName(name):
		return EnvFile
	case slices.Contains([]string{".p12", ".pfx", ".ppk", ".jks", ".keystore"}, path.Ext(name)):
		return PrivateKey
	default:
		return ""
	}
}

// maxKey is far more than a file of keys and certificates takes.
const maxKey = 256 << 10

// keyText matches PEM, OpenSSH, PGP and age keys, also as a string in JSON, and
// not a program that merely knows their first line.
var keyText = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`-----BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)?-----(\s|\\[rn])+([A-Za-z0-9+/]{40}|[A-Z][A-Za-z-]+: )|AGE-SECRET-KEY-1[A-Z0-9]{58}`)
})

func holdsKey(data []byte) bool {
	return (bytes.Contains(data, []byte("PRIVATE KEY")) || bytes.Contains(data, []byte("AGE-SECRET-KEY-"))) && keyText().Match(data)
}
