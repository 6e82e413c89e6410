package workspace

import (
	"path/filepath"
	"slices"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/workspace/hide"
)

func (p Project) hideRules() hide.Rules {
	b := hide.NewRules(p.Hide, p.Include)
	private := p.Private
	if w, ok := git.WorkTreeAt(p.Dir, p.Getenv); ok {
		private = append(slices.Clip(private), w.GitDir, w.CommonDir) // neither need be called .git
	}
	for _, dir := range private {
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			dir = resolved
		}
		if name, inside := within(p.Dir, dir); inside && name != "" {
			b.PrivateDirs = append(b.PrivateDirs, name)
		}
	}
	return b
}

// Hidden is a path that stays out of the guest, with the reason.
type Hidden = hide.Path

// The reasons for hiding that front ends treat specially.
const (
	Credentials = hide.Credentials
	OnceIgnored = hide.OnceIgnored
)
