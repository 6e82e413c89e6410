package workspace

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/merge"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/hide"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

// syncPlan is what a sync does with one repository. The zero plan sends its files if both
// sides are on the same commit.
type syncPlan struct {
	// blocked, if set, is why none of the repository's files is sent.
	blocked Why
	move    *protocol.Move
}

// Apart is a repository in which the host and the guest are on different commits, so the
// host's files are not sent. Scripts depend on its JSON.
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
	a := Apart{Repo: filepath.Clean(r.Path), Why: r.blocked}
	if r.guestHead.Present {
		if a.Host = "host/" + branchOf(r.head); a.Host == "host/" {
			a.Host = git.Short(r.commit)
		}
	}
	return a
}

func (b *baseline) baseOf(r *hostRepo) git.ID { return git.IDOrZero(b.Bases[r.Path].Commit) }

// sharedRepos returns the repositories whose history can be sent to a guest.
func (s *session) sharedRepos() []*hostRepo {
	return slices.DeleteFunc(slices.Clone(s.repos), func(r *hostRepo) bool { return r.Prefix != "" || r.unsupported != "" })
}

func (s *session) query(r *hostRepo) wire.RepoQuery {
	known := []git.ID{s.baseOf(r), r.commit}
	if known[0] != r.commit { // the host may have merged some of the guest's commits
		known = append(known, r.mergeBase(r.commit, git.IDOrZero(s.LastBranch[r.Path].Committed)))
	}
	q := wire.RepoQuery{Repo: wire.String(r.Path), HostHead: r.head, Applied: s.AppliedAt[r.Path]}
	for _, id := range known {
		if !id.IsZero() {
			q.Known = append(q.Known, id.String())
		}
	}
	return q
}

func (r *hostRepo) isOnSameBranch() bool { return branchOf(r.guestHead.Head) == branchOf(r.head) }

// findGuestBase sets r.guestBase to the host commit that the guest's work builds on. A commit
// that came from the guest counts as the host's only once the host has it on the guest's
// branch. Otherwise, checking out the fetched branch on the host would stop it counting as the
// guest's work.
func (s *session) findGuestBase(r *hostRepo, isExplicit bool) {
	_, hasBase := s.Bases[r.Path]
	base := s.baseOf(r)
	if r.guestBase = base; !r.guestHead.Present {
		return
	}
	var candidates []git.ID
	for _, hex := range r.guestHead.Bases[:min(len(r.guestHead.Bases), 2*protocol.MaxBases)] {
		id := git.IDOrZero(hex)
		if id != base && !r.has(id) {
			continue
		}
		mayAdopt := isExplicit || r.isOnSameBranch()
		if id != base && (!mayAdopt || !r.contains(r.commit, id)) && !r.contains(base, id) {
			for _, b := range s.Imported {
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
	// Commits that the guest has merged from other branches count as its work. A later host
	// commit is preferred to the base, even if that commit rewrote the base.
	for _, isPreferred := range []func(git.ID) bool{
		func(id git.ID) bool { return id == base || r.contains(r.commit, id) },
		func(id git.ID) bool { return !r.contains(base, id) },
	} {
		if slices.ContainsFunc(candidates, isPreferred) {
			candidates = slices.DeleteFunc(candidates, func(id git.ID) bool { return !isPreferred(id) })
		}
	}
	r.guestBase = git.ID{}
	for _, id := range candidates {
		if r.contains(id, r.guestBase) {
			r.guestBase = id
		}
	}
	if !hasBase && r.unsupported == "" { // as in a baseline of format 1
		s.setBase(r, r.guestBase)
		s.migrateVersionLog(r)
	}
}

// migrateVersionLog completes the version log of a format 1 baseline, whose guest received the
// host's later commits as if they were uncommitted edits.
func (s *session) migrateVersionLog(r *hostRepo) {
	var steps []filetree.File
	for id, depth := r.commit, 0; id != r.guestBase && r.contains(id, r.guestBase) && depth < protocol.HistoryDepth; depth++ {
		c, err := r.store().Commit(id)
		if err != nil || len(c.Parents) == 0 {
			break
		}
		changes, _ := r.changes(c.Parents[0], id)
		for _, change := range changes {
			if log := s.logOf(change.Path); len(log) == 1 && log[0].Stamp == byHost && change.Old != log[0].Entry && !isGitlink(change.Old) {
				steps = append(steps, s.checkedOut(r, change.Path, change.Old))
			}
		}
		id = c.Parents[0]
	}
	slices.Reverse(steps)
	s.versionLog = append(s.versionLog, steps...)
	slices.SortStableFunc(s.versionLog, filetree.ByPath)
	s.opened.versionLog = slices.Clone(s.versionLog)
}

// isAhead reports whether the guest is based on a later commit than the baseline is.
func (s *session) isAhead(r *hostRepo) bool {
	return r != nil && r.guestBase != s.baseOf(r) && r.contains(r.guestBase, s.baseOf(r))
}

// planSync sets the syncPlan of each repository whose HEAD has moved on the host. isExplicit
// is set for `sandbox sync`.
func (s *session) planSync(ctx context.Context, isExplicit bool) error {
	var moved []*hostRepo
	var probes []string
	for _, r := range s.repos {
		b, hasBase := s.Bases[r.Path]
		if r.unsupported == "" && s.Version != 0 && (isExplicit || !hasBase || b.Commit != git.HexOrEmpty(r.commit) || b.Head != r.head || b.Probe != "") {
			if moved = append(moved, r); b.Probe != "" {
				probes = append(probes, string(b.Probe))
			}
		}
	}
	if len(moved) == 0 {
		return nil
	}
	if len(probes) == len(moved) && !isExplicit {
		probed, err := s.runReview(ctx, reviewOptions{only: filetree.NewScope(probes)})
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(moved, func(r *hostRepo) bool { r.syncPlan = probed.planFor(r); return r.blocked == "" }) {
			s.blockNested()
			return nil
		}
	}
	rv, err := s.runReview(ctx, reviewOptions{isExplicit: isExplicit, flush: true})
	if err != nil {
		return err
	}
	for _, r := range moved {
		r.syncPlan = rv.planFor(r)
	}
	s.blockNested()
	for _, r := range moved {
		rv.adjustBaseline(r)
	}
	return nil
}

// blockNested blocks every repository inside a blocked one, such as its submodules.
func (s *session) blockNested() {
	for i, outer := range s.repos {
		for _, r := range s.repos[i+1:] {
			if outer.blocked != "" && r.blocked == "" && strings.HasPrefix(r.Path, outer.Path) {
				r.syncPlan = syncPlan{blocked: Enclosed}
			}
		}
	}
}

func (rv *review) differingIn(r *hostRepo) []Change {
	return slices.DeleteFunc(slices.Clone(rv.differing), func(c Change) bool { return rv.repoOf(c.Path) != r })
}

func (rv *review) planFor(r *hostRepo) syncPlan {
	st, work := r.guestHead, slices.DeleteFunc(rv.differingIn(r), func(c Change) bool { return c.isStale() && (!c.mayBeIntended || rv.isExplicit) })
	isPending := slices.ContainsFunc(work, func(c Change) bool { return !c.isAgreed })
	if !st.Present {
		// The guest has files but no history. They can be merged with a later commit's files,
		// but must not be mixed with another branch's.
		was, is := branchOf(rv.Bases[r.Path].Head), branchOf(r.head)
		if len(work) > 0 && was != "" && was != is && !rv.isExplicit {
			return syncPlan{blocked: OwnWork}
		}
		return syncPlan{}
	}
	tip := git.IDOrZero(st.Commit)
	hasCommits := tip != r.guestBase && (!r.isOnSameBranch() || !rv.isMergedOnHost(r, tip))
	// A change that the host also has still counts as the guest's work, unless both are on the
	// same branch.
	hasWork := hasCommits || isPending || len(work) > 0 && !r.isOnSameBranch()
	mayLeave := st.Head == st.Followed || st.Head == r.head || rv.isExplicit && (branchOf(st.Head) == "" || r.refs["refs/heads/"+branchOf(st.Head)] != "")
	target := git.IDOrZero(st.Target)
	switch {
	case st.Busy:
		return syncPlan{blocked: Midway}
	case r.guestBase == r.commit && (hasWork || st.Head == r.head || !mayLeave):
		return syncPlan{}
	case !hasWork && mayLeave && (r.contains(r.commit, target) || rv.isMergedOnHost(r, target)):
		return syncPlan{move: &protocol.Move{Head: r.head, From: st.Commit, To: git.HexOrEmpty(r.commit)}}
	case r.guestBase == r.commit:
		return syncPlan{}
	case tip == r.guestBase && !r.commit.IsZero() && rv.canCarryWork(r, work):
		head := st.Head
		if branchOf(head) == "" {
			head = wire.String(r.commit.String())
		}
		return syncPlan{move: &protocol.Move{Head: head, From: st.Commit, To: git.HexOrEmpty(r.commit)}}
	case hasWork || !target.IsZero():
		return syncPlan{blocked: OwnWork}
	default:
		return syncPlan{blocked: Moved}
	}
}

// canCarryWork reports whether the guest can move to the host's commit and keep its
// uncommitted work. An automatic sync allows that only if no file changes, that is, if the
// host has committed what both sides already had.
func (rv *review) canCarryWork(r *hostRepo, work []Change) bool {
	if rv.isExplicit {
		return (r.isOnSameBranch() || r.contains(r.commit, r.guestBase)) && !slices.ContainsFunc(work, func(c Change) bool { return c.conflicts })
	}
	if !r.isOnSameBranch() || r.guestBase != rv.baseOf(r) {
		return false
	}
	changes, err := r.changes(r.guestBase, r.commit)
	absent := rv.absentFrom(r)
	return err == nil && !slices.ContainsFunc(changes, func(c git.Change) bool {
		return isGitlink(c.New) || !absent.Covers(c.Path) && rv.checkedOut(r, c.Path, c.New).Entry != filetree.Find(rv.files, c.Path).Entry
	})
}

// isMergedOnHost reports whether a guest's commit has been imported, and the host's HEAD
// contains all of its changes, as after a squash or a cherry-pick.
func (s *session) isMergedOnHost(r *hostRepo, tip git.ID) bool {
	b, ok := s.Imported[tip.String()]
	if !ok || !r.has(git.IDOrZero(b.As)) {
		return false
	}
	if r.contains(r.commit, git.IDOrZero(b.As)) {
		return true
	}
	changes, err := r.changes(git.IDOrZero(b.Base), git.IDOrZero(b.As))
	return err == nil && len(changes) > 0 && !slices.ContainsFunc(changes, func(c git.Change) bool {
		at := func(e git.Entry) version { return s.texts.version(s.checkedOut(r, c.Path, e)) }
		host, added := at(r.entryAt(r.commit, c.Path)), at(c.New)
		// The imported commit has only the guest's lines of an untracked file.
		if len(s.untrackedSteps(c.Path)) > 0 && c.Old.IsZero() && host.isText && added.isText {
			return len(merge.Subtract(added.data, host.data)) > 0
		}
		return !host.includes(at(c.Old), added)
	})
}

// adjustBaseline updates the baseline to match the syncPlan of r.
func (rv *review) adjustBaseline(r *hostRepo) {
	b, differing := rv.Bases[r.Path], rv.differingIn(r)
	if b.Probe = ""; r.blocked != "" {
		// If the guest has commits of its own, any path serves as the probe.
		b.Probe = wire.String(r.Path + hide.StagingDir)
		if at := slices.IndexFunc(differing, func(c Change) bool { return (!c.isStale() || c.mayBeIntended) && !c.isAgreed }); at >= 0 {
			b.Probe = wire.String(differing[at].Path)
		}
		if _, hasBase := rv.Bases[r.Path]; hasBase {
			rv.Bases[r.Path] = b
		}
		return
	}
	if !r.guestHead.Present {
		return // the push sets the base to the host's commit
	}
	// Where the guest has an older version, record it in the baseline, so that the host's
	// version is sent again.
	if rv.isExplicit || r.guestBase != rv.baseOf(r) || r.move != nil {
		var older []filetree.File
		for _, c := range differing {
			if c.base.Entry != filetree.Find(rv.files, c.Path).Entry && (!c.mayBeIntended || rv.isExplicit) {
				older = append(older, c.base)
			}
		}
		rv.markShared(older, byReset)
	}
	if r.move == nil {
		b.Head = r.head
	}
	rv.Bases[r.Path] = b
}
