package workspace

import (
	"slices"

	"github.com/sandbox/sandbox/internal/merge"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
)

// When the guest edits one of the user's untracked files, a commit of that file would
// add the user's lines too. So the commit gets only the guest's lines, as `git add -p`
// would stage them. Those do not show where the edit belongs, or what it deleted, so the
// change also stays pending until Apply brings the whole file.

// untrackedVersion returns the first version of a file that the user has created and not committed.
func (s *session) untrackedVersion(path string) (version, bool) {
	steps := append(sinceBase(s.logOf(path)), filetree.Find(s.files, path))
	if steps[0].IsZero() {
		for i, step := range slices.Backward(steps) {
			if !step.IsZero() {
				continue
			}
			if i+1 < len(steps) && step.Stamp == byHost && steps[i+1].IsFile() && steps[i+1].Size > 0 {
				return s.texts.version(steps[i+1]), true
			}
			break
		}
	}
	return version{}, false
}

// guestsPart returns what a commit with these parents may hold of v: v without the
// host's uncommitted edits, and without the content of an untracked file.
func (a *commitImport) guestsPart(v version, parents ...version) version {
	own := a.withoutHostEdits(v, parents...)
	users, isUntracked := a.untrackedVersion(v.Path)
	if !isUntracked || !own.IsFile() || !a.repo.entryAt(a.onto, v.Path).IsZero() {
		return own
	}
	var committed [][]byte
	for _, parent := range parents {
		if !parent.IsZero() {
			committed = append(committed, parent.data)
		}
	}
	// The guest's part of a binary file cannot be separated, so such a file is left out.
	var rest []byte
	if own.isText && users.isText {
		if rest = merge.Subtract(own.data, users.data, committed...); len(rest) == len(own.data) {
			return own
		}
	} else if len(committed) > 0 {
		return own
	}
	if a.markPartial(v.Path); len(rest) == 0 {
		return version{File: filetree.File{Path: v.Path}}
	}
	return versionOf(own.File, rest)
}

// markPartial records that the branch lacks the user's part of an untracked file.
func (a *commitImport) markPartial(path string) { a.stripped[path], a.isPartial = true, true }
