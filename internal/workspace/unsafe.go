package workspace

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
)

// isUnsafe reports whether writing the change would do harm even if the user never runs
// anything from it.
func (c Change) isUnsafe(host *filetree.Tree) bool {
	parts := strings.Split(c.Path, "/")
	isSettings := func(name string) bool { return strings.EqualFold(name, config.FileName) }
	switch {
	case len(parts) > maxDepth+1, slices.ContainsFunc(parts[:len(parts)-1], isSettings), configuresGit(host, parts):
		return true
	case isSettings(c.Path):
		return !c.guest.IsFile() // without the settings, the next sync would send hidden files
	case isSettings(path.Base(c.Path)):
		// Its folder would be a project of its own, in which nothing is hidden.
		return !c.guest.IsZero() && (c.base.IsZero() || !c.guest.IsFile())
	case path.Base(c.Path) == "HEAD":
		return c.base.IsZero() // git would take its folder for a repository, and obey a config in it
	default:
		return false
	}
}

// configuresGit reports whether a path is a file that can name a command for git to run. A
// HEAD file beside it is enough evidence, because a guest could add the rest of a repository.
func configuresGit(host *filetree.Tree, parts []string) bool {
	for i, name := range parts {
		switch strings.ToLower(name) {
		case "config", "config.worktree", "commondir", "hooks":
			if head, _ := host.Stat(path.Join(path.Join(parts[:i]...), "HEAD")); !head.IsZero() {
				return true
			}
		}
	}
	return false
}

// replacesFileWithPointer reports whether theirs is an LFS pointer while the host has the real
// file. git in a guest checks out the pointer for any version that the host has not sent.
func replacesFileWithPointer(t *filetree.Tree, host filetree.Stat, theirs []byte) bool {
	if !host.IsFile() || !bytes.HasPrefix(theirs, []byte(lfsPointer)) {
		return false
	}
	host.Size = min(host.Size, int64(len(lfsPointer)))
	start, _ := t.Read(host.File)
	return string(start) != lfsPointer
}
