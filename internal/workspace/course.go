package workspace

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/hide"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

// course is what a sync does about a repository. The zero course sends its files
// if both sides stand on the same commit.
type course struct {
	// apart, if set, is why none of its files is sent.
	apart Why
	move  *protocol.Move
}

// Apart is a repository in which the two sides stand on different commits, so that
// the host's files would not fit the guest's. Scripts depend on its JSON.
type Apart struct {
	// Repo is "." or the folder of a submodule.
	Repo string `json:"repo"`
	Why  Why    `json:"why"`
	// Host is the guest's name for the host's commit, such as host/main. It is "" if the guest has no history.
	Host string `json:"host"`
}

// Why says what keeps a guest from following the host.
type Why string

// The reasons for being apart.
const (
	OwnWork  Why = "has work of its own"
	Moved    Why = "has checked out something else"
	Midway   Why = "is in the middle of a merge or a rebase"
	Enclosed Why = "is part of a repository that stays behind"
)

func (r *hostRepo) describeApart() Apart {
	a := Apart{Repo: filepath.Clean(r.Path), Why: r.apart}
	if r.standing.Present {
		if a.Host = "host/" + branchOf(r.head); a.Host == "host/" {
			a.Host = git.Short(r.commit)
		}
	}
	return a
}

func (b *baseline) baseOf(r *hostRepo) git.ID { return git.IDOrZero(b.Bases[r.Path].Commit) }

// sharedRepos returns those whose history a guest may have.
func (s *session) sharedRepos() []*hostRepo {
	return slices.DeleteFunc(slices.Clone(s.repos), func(r *hostRepo) bool { return r.Prefix != "" || r.exotic != "" })
}

func (s *session) query(r *hostRepo) wire.RepoQuery {
	known := []git.ID{s.baseOf(r), r.commit}
	if known[0] != r.commit { // the host may have merged some of the guest's commits
		known = append(known, r.mergeBase(r.commit, git.IDOrZero(s.Branched[r.Path].Committed)))
	}
	q := wire.RepoQuery{Repo: wire.String(r.Path), HostHead: r.head, Applied: s.AppliedAt[r.Path]}
	for _, id := range known {
		if !id.IsZero() {
			q.Known = append(q.Known, id.String())
		}
	}
	return q
}

func (r *hostRepo) isOnSameBranch() bool { return branchOf(r.standing.Head) == branchOf(r.head) }

// locate finds the host's commit that the guest's work builds on. Commits that came
// from the guest count as the host's only once the host has them on the guest's
// branch, or else a look at the fetched branch would make them none of its work.
func (s *session) locate(r *hostRepo, isSync bool) {
	_, hasBase := s.Bases[r.Path]
	base := s.baseOf(r)
	if r.stands = base; !r.standing.Present {
		return
	}
	var candidates []git.ID
	for _, hex := range r.standing.Bases[:min(len(r.standing.Bases), 2*protocol.MaxBases)] {
		id := git.IDOrZero(hex)
		if id != base && !r.has(id) {
			continue
		}
		mayAdopt := isSync || r.isOnSameBranch()
		if id != base && (!mayAdopt || !r.contains(r.commit, id)) && !r.contains(base, id) {
			for _, b := range s.Brought {
				if from := git.IDOrZero(b.Base); r.has(from) && r.contains(git.IDOrZero(b.As), id) && !r.contains(from, id) {
					if shared := r.mergeBase(r.commit, id); mayAdopt && r.contains(shared, from) {
						from = shared
					}
					id = from
				}
			}
		}
		candidates = append(candidates, id)
	}
	// What the guest has merged from other branches is part of its work. A later commit
	// of the host's counts for more than the base, even if it has replaced that.
	for _, isPreferred := range []func(git.ID) bool{
		func(id git.ID) bool { return id == base || r.contains(r.commit, id) },
		func(id git.ID) bool { return !r.contains(base, id) },
	} {
		if slices.ContainsFunc(candidates, isPreferred) {
			candidates = slices.DeleteFunc(candidates, func(id git.ID) bool { return !isPreferred(id) })
		}
	}
	r.stands = git.ID{}
	for _, id := range candidates {
		if r.contains(id, r.stands) {
			r.stands = id
		}
	}
	if !hasBase && r.exotic == "" { // as in a baseline of format 1
		s.stand(r, r.stands)
		s.addPouredCommits(r)
	}
}

// addPouredCommits completes the trails of a baseline of format 1. Its guest got
// the files of the host's later commits as if those were uncommitted edits.
func (s *session) addPouredCommits(r *hostRepo) {
	var steps []filetree.File
	for id, depth := r.commit, 0; id != r.stands && r.contains(id, r.stands) && depth < protocol.HistoryDepth; depth++ {
		c, err := r.store().Commit(id)
		if err != nil || len(c.Parents) == 0 {
			break
		}
		changes, _ := r.changes(c.Parents[0], id)
		for _, change := range changes {
			if trail := s.trailOf(change.Path); len(trail) == 1 && trail[0].Stamp == byHost && change.Old != trail[0].Entry && !isGitlink(change.Old) {
				steps = append(steps, s.checkedOut(r, change.Path, change.Old))
			}
		}
		id = c.Parents[0]
	}
	slices.Reverse(steps)
	s.trail = append(s.trail, steps...)
	slices.SortStableFunc(s.trail, filetree.ByPath)
	s.opened.trail = slices.Clone(s.trail)
}

// isAhead reports whether the guest stands on a later commit than the baseline does.
func (s *session) isAhead(r *hostRepo) bool {
	return r != nil && r.stands != s.baseOf(r) && r.contains(r.stands, s.baseOf(r))
}

// plot sets the course of each repository in which the host has checked out
// something else. isSync is for `sandbox sync`.
func (s *session) plot(ctx context.Context, isSync bool) error {
	var moved []*hostRepo
	var witnesses []string
	for _, r := range s.repos {
		b, hasBase := s.Bases[r.Path]
		if r.exotic == "" && s.Version != 0 && (isSync || !hasBase || b.Commit != git.HexOrEmpty(r.commit) || b.Head != r.head || b.Witness != "") {
			if moved = append(moved, r); b.Witness != "" {
				witnesses = append(witnesses, string(b.Witness))
			}
		}
	}
	if len(moved) == 0 {
		return nil
	}
	if len(witnesses) == len(moved) && !isSync {
		glance, err := s.ask(ctx, question{only: filetree.NewScope(witnesses)})
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(moved, func(r *hostRepo) bool { r.course = glance.courseOf(r); return r.apart == "" }) {
			s.enclose()
			return nil
		}
	}
	rv, err := s.ask(ctx, question{isSync: isSync, records: true})
	if err != nil {
		return err
	}
	for _, r := range moved {
		r.course = rv.courseOf(r)
	}
	s.enclose()
	for _, r := range moved {
		rv.prepare(r)
	}
	return nil
}

// enclose holds back what is inside a repository that stays behind, such as its submodules.
func (s *session) enclose() {
	for i, outer := range s.repos {
		for _, r := range s.repos[i+1:] {
			if outer.apart != "" && r.apart == "" && strings.HasPrefix(r.Path, outer.Path) {
				r.course = course{apart: Enclosed}
			}
		}
	}
}

func (rv *review) differingIn(r *hostRepo) []Change {
	return slices.DeleteFunc(slices.Clone(rv.differing), func(c Change) bool { return rv.repoOf(c.Path) != r })
}

func (rv *review) courseOf(r *hostRepo) course {
	st, work := r.standing, slices.DeleteFunc(rv.differingIn(r), func(c Change) bool { return c.isStale() && (!c.isDoubtful || rv.isSync) })
	isPending := slices.ContainsFunc(work, func(c Change) bool { return !c.isAgreed })
	if !st.Present {
		// It has only files, and those merge with a later commit's. Another branch's would mix in.
		was, is := branchOf(rv.Bases[r.Path].Head), branchOf(r.head)
		if len(work) > 0 && was != "" && was != is && !rv.isSync {
			return course{apart: OwnWork}
		}
		return course{}
	}
	tip := git.IDOrZero(st.Commit)
	hasCommits := tip != r.stands && (!r.isOnSameBranch() || !rv.isAbsorbed(r, tip))
	// What the host merely has too is still the guest's, unless it is on the same branch.
	hasWork := hasCommits || isPending || len(work) > 0 && !r.isOnSameBranch()
	mayLeave := st.Head == st.Followed || st.Head == r.head || rv.isSync && (branchOf(st.Head) == "" || r.refs["refs/heads/"+branchOf(st.Head)] != "")
	target := git.IDOrZero(st.Target)
	switch {
	case st.Busy:
		return course{apart: Midway}
	case r.stands == r.commit && (hasWork || st.Head == r.head || !mayLeave):
		return course{}
	case !hasWork && mayLeave && (r.contains(r.commit, target) || rv.isAbsorbed(r, target)):
		return course{move: &protocol.Move{Head: r.head, From: st.Commit, To: git.HexOrEmpty(r.commit)}}
	case r.stands == r.commit:
		return course{}
	case tip == r.stands && !r.commit.IsZero() && rv.canCarryWork(r, work):
		head := st.Head
		if branchOf(head) == "" {
			head = wire.String(r.commit.String())
		}
		return course{move: &protocol.Move{Head: head, From: st.Commit, To: git.HexOrEmpty(r.commit)}}
	case hasWork || !target.IsZero():
		return course{apart: OwnWork}
	default:
		return course{apart: Moved}
	}
}

// canCarryWork reports whether uncommitted work can go along to the host's commit.
// Unasked, it does only if no file need change: the host has committed what both sides had.
func (rv *review) canCarryWork(r *hostRepo, work []Change) bool {
	if rv.isSync {
		return (r.isOnSameBranch() || r.contains(r.commit, r.stands)) && !slices.ContainsFunc(work, func(c Change) bool { return c.clashes })
	}
	if !r.isOnSameBranch() || r.stands != rv.baseOf(r) {
		return false
	}
	changes, err := r.changes(r.stands, r.commit)
	absent := rv.absentFrom(r)
	return err == nil && !slices.ContainsFunc(changes, func(c git.Change) bool {
		return isGitlink(c.New) || !absent.Covers(c.Path) && rv.checkedOut(r, c.Path, c.New).Entry != filetree.Find(rv.files, c.Path).Entry
	})
}

// isAbsorbed reports whether a guest's commit is on a branch of the host's, and the
// host's commit has all that it changes, as after a squash or a cherry-pick.
func (s *session) isAbsorbed(r *hostRepo, tip git.ID) bool {
	b, ok := s.Brought[tip.String()]
	if !ok || !r.has(git.IDOrZero(b.As)) {
		return false
	}
	if r.contains(r.commit, git.IDOrZero(b.As)) {
		return true
	}
	changes, err := r.changes(git.IDOrZero(b.Base), git.IDOrZero(b.As))
	return err == nil && len(changes) > 0 && !slices.ContainsFunc(changes, func(c git.Change) bool {
		at := func(e git.Entry) version { return s.originals.version(s.checkedOut(r, c.Path, e)) }
		return !at(r.entryAt(r.commit, c.Path)).holds(at(c.Old), at(c.New))
	})
}

// prepare fits the baseline to the course of r.
func (rv *review) prepare(r *hostRepo) {
	b, differing := rv.Bases[r.Path], rv.differingIn(r)
	if b.Witness = ""; r.apart != "" {
		// With commits of its own, any path will do.
		b.Witness = wire.String(r.Path + hide.StagingDir)
		if at := slices.IndexFunc(differing, func(c Change) bool { return (!c.isStale() || c.isDoubtful) && !c.isAgreed }); at >= 0 {
			b.Witness = wire.String(differing[at].Path)
		}
		if _, hasBase := rv.Bases[r.Path]; hasBase {
			rv.Bases[r.Path] = b
		}
		return
	}
	if !r.standing.Present {
		return // the push gives it the host's commit
	}
	// Where the guest has an older version, the baseline takes that, and the host's is sent again.
	if rv.isSync || r.stands != rv.baseOf(r) || r.move != nil {
		var older []filetree.File
		for _, c := range differing {
			if c.base.Entry != filetree.Find(rv.files, c.Path).Entry && (!c.isDoubtful || rv.isSync) {
				older = append(older, c.base)
			}
		}
		rv.settle(older, byReset)
	}
	if r.move == nil {
		b.Head = r.head
	}
	rv.Bases[r.Path] = b
}
