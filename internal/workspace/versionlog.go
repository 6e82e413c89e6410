package workspace

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

// A file's version log lists the versions that lead from the base commit's version to the
// baseline's, oldest first, excluding the baseline's own. The log tells the host's uncommitted
// edits from the guest's work, whatever git in the guest has done with them. While the guest
// has commits or a stash from earlier bases, which may hold such edits, the logs of those
// bases are kept in front.
//
// The Stamp of each version holds the author of the next version.
type author = uint64

const (
	byHost author = iota
	byGuest
	// byCommit means that the next version is that of a new base commit.
	byCommit
	// byReset means that the next version is an older one that git in the guest restored. The
	// step after it replaces this one.
	byReset
)

// maxLogSteps bounds the logged versions of one file. Beyond it, two of the host's edits are
// merged into one step.
const maxLogSteps = 16

func (b *baseline) logOf(path string) []filetree.File {
	first, _ := slices.BinarySearchFunc(b.versionLog, filetree.File{Path: path}, filetree.ByPath)
	end := first
	for end < len(b.versionLog) && b.versionLog[end].Path == path {
		end++
	}
	return b.versionLog[first:end:end]
}

// markShared records versions that both sides have, at most one for each path.
func (b *baseline) markShared(files []filetree.File, who author) {
	var steps, marks []filetree.File
	resets := map[string]bool{}
	for _, f := range files {
		old := filetree.Find(b.files, f.Path)
		if log := b.logOf(f.Path); len(log) > 0 && log[len(log)-1].Stamp == byReset && who != byGuest && old.Entry != f.Entry {
			old, resets[f.Path] = log[len(log)-1], true
		}
		if who == byGuest {
			marks = append(marks, f)
		} else if who == byHost && filetree.Contains(b.applied, f.Path) {
			marks = append(marks, filetree.File{Path: f.Path})
		}
		if old.Stamp = who; old.Entry != f.Entry {
			steps = append(steps, old)
			delete(b.AppliedOn, keyOf(f.Path))
		}
	}
	b.files, b.applied = filetree.Amend(b.files, files), filetree.Amend(b.applied, marks)
	if len(steps)+len(resets) == 0 || len(b.Bases) == 0 {
		return
	}
	all := append(slices.DeleteFunc(slices.Clone(b.versionLog), func(f filetree.File) bool { return f.Stamp == byReset && resets[f.Path] }), steps...)
	slices.SortStableFunc(all, filetree.ByPath)
	b.versionLog = make([]filetree.File, 0, len(all))
	for i, f := range all {
		if i < maxLogSteps || all[i-maxLogSteps].Path != f.Path {
			b.versionLog = append(b.versionLog, f)
			continue
		}
		own := b.logOf(f.Path)
		for at := 1; at < len(own); at++ {
			if own[at-1].Stamp == own[at].Stamp || at == len(own)-1 {
				own[at-1].Stamp = max(own[at-1].Stamp, own[at].Stamp)
				copy(own[at:], own[at+1:])
				break
			}
		}
		own[len(own)-1] = f
	}
}

// isFromGuest reports whether the baseline's version of a path was applied.
func (b *baseline) isFromGuest(path string) bool {
	log := b.logOf(path)
	return len(log) > 0 && log[len(log)-1].Stamp == byGuest
}

// sinceBase returns the part of a version log that starts at the current base.
func sinceBase(log []filetree.File) []filetree.File {
	first := len(log)
	for first > 0 && log[first-1].Stamp != byCommit {
		first--
	}
	return log[first:]
}

// setBase makes commit the base of r, and rebuilds each file's version log from there.
func (s *session) setBase(r *hostRepo, commit git.ID) {
	s.Bases[r.Path] = base{Commit: git.HexOrEmpty(commit), First: cmp.Or(s.Bases[r.Path].First, git.HexOrEmpty(commit)), Head: r.head}
	isOurs := func(path string) bool { return s.repoOf(path) == r }
	absent := s.absentFrom(r)
	log := slices.DeleteFunc(slices.Clone(s.versionLog), func(f filetree.File) bool { return isOurs(f.Path) })
	var fresh []filetree.File
	for _, f := range filetree.Diff(s.files, r.filesOf(commit), nil) {
		shared := filetree.Find(s.files, f.Path)
		if isGitlink(f.Entry) {
			f.Entry = git.Entry{}
		}
		if !isOurs(f.Path) || shared.IsZero() && absent.Covers(f.Path) {
			continue
		}
		if f = s.checkedOut(r, f.Path, f.Entry); f.Entry != shared.Entry {
			fresh = append(fresh, s.stepsFrom(f, shared)...)
		}
	}
	for _, path := range slices.Compact(filetree.Paths(s.opened.versionLog)) {
		if old := s.opened.logOf(path); r.hasOlderWork && isOurs(path) {
			if last := filetree.Find(s.opened.files, path); old[len(old)-1].Stamp != byCommit {
				last.Stamp = byCommit
				old = append(old, last)
			}
			log = append(log, old[max(len(old)-maxLogSteps+1, 0):]...)
		}
	}
	s.versionLog = append(log, fresh...) //nolint:gocritic // it is a copy
	slices.SortStableFunc(s.versionLog, filetree.ByPath)
	maps.DeleteFunc(s.EditedBeforeCopy, func(key pathKey, _ bool) bool { return isOurs(string(key.String)) })
	if tracked := slices.DeleteFunc(fresh, func(f filetree.File) bool { return !f.IsFile() }); len(s.opened.files) == 0 && len(tracked) <= protocol.MaxWatched {
		for _, f := range tracked {
			s.EditedBeforeCopy[keyOf(f.Path)] = true
		}
	}
	maps.DeleteFunc(s.AppliedOn, func(key pathKey, _ string) bool { return isOurs(string(key.String)) })
}

// stepsFrom returns the version log that leads from a committed version to the baseline's.
func (s *session) stepsFrom(committed, shared filetree.File) []filetree.File {
	recent := sinceBase(s.logOf(shared.Path))
	if len(recent) > 0 && recent[0].Entry == committed.Entry {
		return recent
	}
	// Replay the guest's changes on the new base first. The rest is the host's edit.
	now, applied := s.texts.version(shared), s.texts.version(committed)
	if len(recent) == 0 && filetree.Contains(s.applied, shared.Path) {
		applied = now
	}
	for i, step := range append(recent, shared)[1:] {
		if recent[i].Stamp != byGuest {
			continue
		}
		from, to := s.texts.version(recent[i]), s.texts.version(step)
		if with, clean := merge3(from, applied, to); to.Entry == shared.Entry && !clean {
			applied = now
		} else if clean && now.includes(from, to) {
			applied = with
		}
	}
	applied.Stamp = 0
	s.texts.keepText(applied)
	switch applied.Entry {
	case committed.Entry:
		return []filetree.File{committed}
	case shared.Entry:
		committed.Stamp = byGuest
		return []filetree.File{committed}
	default:
		committed.Stamp = byGuest
		return []filetree.File{committed, applied.File}
	}
}

// logStep is the change from one version of a file to the next.
type logStep struct {
	from, to version
	who      author
}

// hostEdits returns the host's uncommitted edits to v's path, newest first. It also returns
// the guest's applied changes that v lacks: a host edit may have discarded those, and
// reverting that edit must not bring them back.
func (s *session) hostEdits(v version) (edits []logStep) {
	next := filetree.Find(s.files, v.Path)
	for _, f := range slices.Backward(s.logOf(v.Path)) {
		if f.Stamp == byHost || f.Stamp == byGuest && len(edits) > 0 {
			edit := logStep{s.texts.version(f), s.texts.version(next), f.Stamp}
			if edit.who == byHost || v.without(edit.from, edit.to).Entry == v.Entry {
				edits = append(edits, edit)
			}
		}
		next = f
	}
	return edits
}

// withoutEach returns v, then v without the first edit, then without the first two, and so on.
func (v version) withoutEach(edits []logStep) []version {
	runs := []version{v}
	for _, edit := range edits {
		runs = append(runs, runs[len(runs)-1].without(edit.from, edit.to))
	}
	return runs
}

// withoutHostEdits removes the host's uncommitted edits from v, a version that the guest has
// or has committed. An edit stays if one of the parents, which precede v in history, already
// has it. Lines that the guest has rewritten stay too.
func (s *session) withoutHostEdits(v version, parents ...version) version {
	// One edit may undo another, so remove the longest run of edits whose removal leaves the
	// parents unchanged.
	for edits := s.hostEdits(v); len(edits) > 0; {
		runs := make([][]version, len(parents))
		for i, p := range parents {
			runs[i] = p.withoutEach(edits)
		}
		length := len(edits)
		for slices.ContainsFunc(runs, func(run []version) bool { return run[length].Entry != run[0].Entry }) {
			length--
		}
		v, edits = v.withoutEach(edits[:length])[length], edits[max(length, 1):]
	}
	v.Stamp = 0
	return v
}
