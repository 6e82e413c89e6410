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

// untrackedSteps returns the versions of a file that the user has created and not committed,
// oldest first. For any other file it returns nil.
func (s *session) untrackedSteps(path string) []filetree.File {
	steps := append(sinceBase(s.logOf(path)), filetree.Find(s.files, path))
	if last := len(steps) - 1; last > 0 && steps[last].IsZero() && steps[last-1].Stamp == byGuest {
		steps = steps[:last] // Apply has brought a rename, so the content is still uncommitted
	}
	if steps[0].IsZero() {
		for i, step := range slices.Backward(steps) {
			if !step.IsZero() {
				continue
			}
			if i+1 < len(steps) && step.Stamp == byHost && steps[i+1].IsFile() && steps[i+1].Size > 0 {
				return steps[i+1:]
			}
			break
		}
	}
	return nil
}

// guestsPart returns what a commit with these parents may hold of v: v without the
// host's uncommitted edits, and without the content of an untracked file, under any name.
func (a *commitImport) guestsPart(v version, parents ...version) version {
	path := v.Path
	own, isPartial := a.withoutUsersLines(v, parents)
	if source := a.copies.sources[path]; source != "" && own.IsFile() {
		whole := own.Entry
		own.Path = source
		if own, _ = a.withoutUsersLines(own, parents); own.IsZero() { // the copy may have replaced a tracked file
			own = a.versionOf(path, a.repo.entryAt(a.repo.guestBase, path))
		}
		own.Path, isPartial = path, own.Entry != whole
	}
	if isPartial {
		a.markPartial(path)
	}
	return own
}

// withoutUsersLines removes from v what the user has written at v's path and not committed.
// isPartial reports that v is an edit of an untracked file.
func (a *commitImport) withoutUsersLines(v version, parents []version) (own version, isPartial bool) {
	own = a.withoutHostEdits(v, parents...)
	steps := a.untrackedSteps(v.Path)
	if len(steps) == 0 || !own.IsFile() || !a.repo.entryAt(a.onto, v.Path).IsZero() {
		return own, false
	}
	var committed [][]byte
	for _, parent := range parents {
		if !parent.IsZero() {
			committed = append(committed, parent.data)
		}
	}
	// The guest's part of a binary file cannot be separated, so such a file is left out.
	var rest []byte
	if users := a.texts.version(steps[0]); own.isText && users.isText {
		if rest = merge.Subtract(own.data, users.data, committed...); len(rest) == len(own.data) {
			return own, false
		}
	} else if len(committed) > 0 {
		return own, false
	}
	if len(rest) == 0 {
		return version{File: filetree.File{Path: v.Path}}, true
	}
	return versionOf(own.File, rest), true
}

// markPartial records that the branch lacks the user's part of an untracked file.
func (a *commitImport) markPartial(path string) { a.stripped[path], a.isPartial = true, true }
