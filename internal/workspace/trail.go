package workspace

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sandbox/sandbox/internal/git"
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

func (b *baseline) trailOf(path string) []file {
	first, _ := slices.BinarySearchFunc(b.trail, file{path: path}, byPath)
	end := first
	for end < len(b.trail) && b.trail[end].path == path {
		end++
	}
	return b.trail[first:end:end]
}

// settle records versions that both sides now have, at most one for a path.
func (b *baseline) settle(files []file, who author) {
	var steps, marks []file
	resets := map[string]bool{}
	for _, f := range files {
		old := find(b.files, f.path)
		if trail := b.trailOf(f.path); len(trail) > 0 && trail[len(trail)-1].stamp == byReset && who != byGuest && old.Entry != f.Entry {
			old, resets[f.path] = trail[len(trail)-1], true
		}
		if who == byGuest {
			marks = append(marks, f)
		} else if who == byHost && lists(b.applied, f.path) {
			marks = append(marks, file{path: f.path})
		}
		if old.stamp = who; old.Entry != f.Entry {
			steps = append(steps, old)
			delete(b.Stood, keyOf(f.path))
		}
	}
	b.files, b.applied = amend(b.files, files), amend(b.applied, marks)
	if len(steps)+len(resets) == 0 || len(b.Bases) == 0 {
		return
	}
	all := append(slices.DeleteFunc(slices.Clone(b.trail), func(f file) bool { return f.stamp == byReset && resets[f.path] }), steps...)
	slices.SortStableFunc(all, byPath)
	b.trail = make([]file, 0, len(all))
	for i, f := range all {
		if i < longestTrail || all[i-longestTrail].path != f.path {
			b.trail = append(b.trail, f)
			continue
		}
		own := b.trailOf(f.path)
		for at := 1; at < len(own); at++ {
			if own[at-1].stamp == own[at].stamp || at == len(own)-1 {
				own[at-1].stamp = max(own[at-1].stamp, own[at].stamp)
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
	return len(trail) > 0 && trail[len(trail)-1].stamp == byGuest
}

// lastStretch returns the part of a trail that begins at the present base.
func lastStretch(trail []file) []file {
	first := len(trail)
	for first > 0 && trail[first-1].stamp != byCommit {
		first--
	}
	return trail[first:]
}

// stand makes a commit the base of r, and begins each trail afresh.
func (s *session) stand(r *hostRepo, commit git.ID) {
	s.Bases[r.path] = base{Commit: hexOf(commit), First: cmp.Or(s.Bases[r.path].First, hexOf(commit)), Head: r.head}
	isOurs := func(path string) bool { return s.repoOf(path) == r }
	absent := s.absentFrom(r)
	trail := slices.DeleteFunc(slices.Clone(s.trail), func(f file) bool { return isOurs(f.path) })
	var fresh []file
	for _, f := range differences(s.files, r.filesOf(commit), nil) {
		shared := find(s.files, f.path)
		if isGitlink(f.Entry) {
			f.Entry = git.Entry{}
		}
		if !isOurs(f.path) || shared.IsZero() && absent.covers(f.path) {
			continue
		}
		if f = s.checkedOut(r, f.path, f.Entry); f.Entry != shared.Entry {
			fresh = append(fresh, s.stepsFrom(f, shared)...)
		}
	}
	for _, path := range slices.Compact(pathsOf(s.opened.trail)) {
		if old := s.opened.trailOf(path); r.hasOlderWork && isOurs(path) {
			if last := find(s.opened.files, path); old[len(old)-1].stamp != byCommit {
				last.stamp = byCommit
				old = append(old, last)
			}
			trail = append(trail, old[max(len(old)-longestTrail+1, 0):]...)
		}
	}
	s.trail = append(trail, fresh...) //nolint:gocritic // it is a copy
	slices.SortStableFunc(s.trail, byPath)
	maps.DeleteFunc(s.Unseen, func(key pathKey, _ bool) bool { return isOurs(string(key.String)) })
	if tracked := slices.DeleteFunc(fresh, func(f file) bool { return !f.IsFile() }); len(s.opened.files) == 0 && len(tracked) <= mostWatched {
		for _, f := range tracked {
			s.Unseen[keyOf(f.path)] = true
		}
	}
	maps.DeleteFunc(s.Stood, func(key pathKey, _ string) bool { return isOurs(string(key.String)) })
}

// stepsFrom returns the trail from a committed version to the baseline's.
func (s *session) stepsFrom(committed, shared file) []file {
	stretch := lastStretch(s.trailOf(shared.path))
	if len(stretch) > 0 && stretch[0].Entry == committed.Entry {
		return stretch
	}
	// What the guest has authored is put first, on the new base.
	now, applied := s.originals.version(shared), s.originals.version(committed)
	if len(stretch) == 0 && lists(s.applied, shared.path) {
		applied = now
	}
	for i, step := range append(stretch, shared)[1:] {
		if stretch[i].stamp != byGuest {
			continue
		}
		from, to := s.originals.version(stretch[i]), s.originals.version(step)
		if with, clean := merged(from, applied, to); to.Entry == shared.Entry && !clean {
			applied = now
		} else if clean && now.holds(from, to) {
			applied = with
		}
	}
	applied.stamp = 0
	s.originals.keepText(applied)
	switch applied.Entry {
	case committed.Entry:
		return []file{committed}
	case shared.Entry:
		committed.stamp = byGuest
		return []file{committed}
	default:
		committed.stamp = byGuest
		return []file{committed, applied.file}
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
	next := find(s.files, v.path)
	for _, f := range slices.Backward(s.trailOf(v.path)) {
		if f.stamp == byHost || f.stamp == byGuest && len(edits) > 0 {
			edit := trailStep{s.originals.version(f), s.originals.version(next), f.stamp}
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
	v.stamp = 0
	return v
}
