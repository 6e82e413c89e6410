package workspace

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
)

// isTrap reports whether a change would do harm by merely being there.
func (c Change) isTrap(host *filetree.Tree) bool {
	parts := strings.Split(c.Path, "/")
	isSettings := func(name string) bool { return strings.EqualFold(name, config.FileName) }
	switch {
	case len(parts) > maxDepth+1, slices.ContainsFunc(parts[:len(parts)-1], isSettings), steersGit(host, parts):
		return true
	case isSettings(c.Path):
		return !c.guest.IsFile() // the next sync would send what the settings hid
	case isSettings(path.Base(c.Path)):
		// Its folder would be a project of its own, in which nothing is hidden.
		return !c.guest.IsZero() && (c.base.IsZero() || !c.guest.IsFile())
	case path.Base(c.Path) == "HEAD":
		return c.base.IsZero() // git would take its folder for a repository, and obey a config in it
	default:
		return false
	}
}

// steersGit reports whether a path can name a command for git to run. HEAD is
// enough to go by, since a guest could add the rest of a repository.
func steersGit(host *filetree.Tree, parts []string) bool {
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

// losesToPointer reports whether theirs only stands for a file that the host has.
// A guest's git checks out the pointer of any version that the host has not sent.
func losesToPointer(t *filetree.Tree, host filetree.Stat, theirs []byte) bool {
	if !host.IsFile() || !bytes.HasPrefix(theirs, []byte(lfsPointer)) {
		return false
	}
	host.Size = min(host.Size, int64(len(lfsPointer)))
	start, _ := t.Read(host.File)
	return string(start) != lfsPointer
}
