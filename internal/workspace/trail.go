package workspace

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

// A file's trail is the versions that lead from the base commit's to the
// baseline's, oldest first and without that last. It is how the host's uncommitted
// edits are told from the guest's work, whatever git has done with them there.
// While a guest has commits or a stash from earlier bases, which may hold such
// edits, the trails of those bases come first.
//
// In place of a stamp, each version says who made the next.
type author = uint64

const (
	byHost author = iota
	byGuest
	// byCommit leads to the version of a new base.
	byCommit
	// byReset leads to an older version that git in the guest has put back. The next step takes its place.
	byReset
)

// longestTrail bounds the versions of one file. Past it, two of the host's edits count as one.
const longestTrail = 16

func (b *baseline) trailOf(path string) []filetree.File {
	first, _ := slices.BinarySearchFunc(b.trail, filetree.File{Path: path}, filetree.ByPath)
	end := first
	for end < len(b.trail) && b.trail[end].Path == path {
		end++
	}
	return b.trail[first:end:end]
}

// settle records versions that both sides now have, at most one for a path.
func (b *baseline) settle(files []filetree.File, who author) {
	var steps, marks []filetree.File
	resets := map[string]bool{}
	for _, f := range files {
		old := filetree.Find(b.files, f.Path)
		if trail := b.trailOf(f.Path); len(trail) > 0 && trail[len(trail)-1].Stamp == byReset && who != byGuest && old.Entry != f.Entry {
			old, resets[f.Path] = trail[len(trail)-1], true
		}
		if who == byGuest {
			marks = append(marks, f)
		} else if who == byHost && filetree.Contains(b.applied, f.Path) {
			marks = append(marks, filetree.File{Path: f.Path})
		}
		if old.Stamp = who; old.Entry != f.Entry {
			steps = append(steps, old)
			delete(b.Stood, keyOf(f.Path))
		}
	}
	b.files, b.applied = filetree.Amend(b.files, files), filetree.Amend(b.applied, marks)
	if len(steps)+len(resets) == 0 || len(b.Bases) == 0 {
		return
	}
	all := append(slices.DeleteFunc(slices.Clone(b.trail), func(f filetree.File) bool { return f.Stamp == byReset && resets[f.Path] }), steps...)
	slices.SortStableFunc(all, filetree.ByPath)
	b.trail = make([]filetree.File, 0, len(all))
	for i, f := range all {
		if i < longestTrail || all[i-longestTrail].Path != f.Path {
			b.trail = append(b.trail, f)
			continue
		}
		own := b.trailOf(f.Path)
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
	trail := b.trailOf(path)
	return len(trail) > 0 && trail[len(trail)-1].Stamp == byGuest
}

// lastStretch returns the part of a trail that begins at the present base.
func lastStretch(trail []filetree.File) []filetree.File {
	first := len(trail)
	for first > 0 && trail[first-1].Stamp != byCommit {
		first--
	}
	return trail[first:]
}

// stand makes a commit the base of r, and begins each trail afresh.
func (s *session) stand(r *hostRepo, commit git.ID) {
	s.Bases[r.Path] = base{Commit: git.HexOrEmpty(commit), First: cmp.Or(s.Bases[r.Path].First, git.HexOrEmpty(commit)), Head: r.head}
	isOurs := func(path string) bool { return s.repoOf(path) == r }
	absent := s.absentFrom(r)
	trail := slices.DeleteFunc(slices.Clone(s.trail), func(f filetree.File) bool { return isOurs(f.Path) })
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
	for _, path := range slices.Compact(filetree.Paths(s.opened.trail)) {
		if old := s.opened.trailOf(path); r.hasOlderWork && isOurs(path) {
			if last := filetree.Find(s.opened.files, path); old[len(old)-1].Stamp != byCommit {
				last.Stamp = byCommit
				old = append(old, last)
			}
			trail = append(trail, old[max(len(old)-longestTrail+1, 0):]...)
		}
	}
	s.trail = append(trail, fresh...) //nolint:gocritic // it is a copy
	slices.SortStableFunc(s.trail, filetree.ByPath)
	maps.DeleteFunc(s.Unseen, func(key pathKey, _ bool) bool { return isOurs(string(key.String)) })
	if tracked := slices.DeleteFunc(fresh, func(f filetree.File) bool { return !f.IsFile() }); len(s.opened.files) == 0 && len(tracked) <= protocol.MaxWatched {
		for _, f := range tracked {
			s.Unseen[keyOf(f.Path)] = true
		}
	}
	maps.DeleteFunc(s.Stood, func(key pathKey, _ string) bool { return isOurs(string(key.String)) })
}

// stepsFrom returns the trail from a committed version to the baseline's.
func (s *session) stepsFrom(committed, shared filetree.File) []filetree.File {
	stretch := lastStretch(s.trailOf(shared.Path))
	if len(stretch) > 0 && stretch[0].Entry == committed.Entry {
		return stretch
	}
	// What the guest has authored is put first, on the new base.
	now, applied := s.originals.version(shared), s.originals.version(committed)
	if len(stretch) == 0 && filetree.Contains(s.applied, shared.Path) {
		applied = now
	}
	for i, step := range append(stretch, shared)[1:] {
		if stretch[i].Stamp != byGuest {
			continue
		}
		from, to := s.originals.version(stretch[i]), s.originals.version(step)
		if with, clean := merged(from, applied, to); to.Entry == shared.Entry && !clean {
			applied = now
		} else if clean && now.holds(from, to) {
			applied = with
		}
	}
	applied.Stamp = 0
	s.originals.keepText(applied)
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

// trailStep is the change from one version of a file to the next.
type trailStep struct {
	from, to version
	who      author
}

// editsBehind returns the host's uncommitted edits to a path, newest first. Among them
// is the guest's applied work of which v has no trace: an edit may have discarded that,
// and taking the edit out must not bring it back.
func (s *session) editsBehind(v version) (edits []trailStep) {
	next := filetree.Find(s.files, v.Path)
	for _, f := range slices.Backward(s.trailOf(v.Path)) {
		if f.Stamp == byHost || f.Stamp == byGuest && len(edits) > 0 {
			edit := trailStep{s.originals.version(f), s.originals.version(next), f.Stamp}
			if edit.who == byHost || v.without(edit.from, edit.to).Entry == v.Entry {
				edits = append(edits, edit)
			}
		}
		next = f
	}
	return edits
}

// lessEach returns v, then v without the first edit, then without the first two, and so on.
func (v version) lessEach(edits []trailStep) []version {
	runs := []version{v}
	for _, edit := range edits {
		runs = append(runs, runs[len(runs)-1].without(edit.from, edit.to))
	}
	return runs
}

// withoutHostEdits returns v, a version that a guest has or has committed, less the
// uncommitted edits of the host's that it holds. An edit stays if a version that v
// is to follow in history has it already, and so do lines that the guest has rewritten.
func (s *session) withoutHostEdits(v version, parents ...version) version {
	// One edit may take back another, so the longest run goes that leaves the parents as they are.
	for edits := s.editsBehind(v); len(edits) > 0; {
		runs := make([][]version, len(parents))
		for i, p := range parents {
			runs[i] = p.lessEach(edits)
		}
		length := len(edits)
		for slices.ContainsFunc(runs, func(run []version) bool { return run[length].Entry != run[0].Entry }) {
			length--
		}
		v, edits = v.lessEach(edits[:length])[length], edits[max(length, 1):]
	}
	v.Stamp = 0
	return v
}
