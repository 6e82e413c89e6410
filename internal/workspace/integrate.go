package workspace

import (
	"context"
	"fmt"
	"slices"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

// Integrated is the outcome of Integrate.
type Integrated struct {
	Synced
	// Joined are the guest's names for the commits that git has merged or rebased on.
	Joined []string
	// Conflicts are the files that git has left unmerged in the guest.
	Conflicts []string
}

// Integrate is Sync on request: it also brings the host's commits into a guest that
// has work of its own, and restores the files that git there has taken back.
func (w *Workspace) Integrate(ctx context.Context) (done Integrated, err error) {
	lock, err := w.lock(ctx)
	if err != nil {
		return done, err
	}
	defer lock.Close()
	done.Before, _ = w.LastReport()
	// An outer repository comes before those in it.
	for tried := map[string]bool{}; ; {
		if err := w.sync(ctx, &done.Synced, true); err != nil {
			return done, err
		}
		at := slices.IndexFunc(done.Apart, func(a Apart) bool { return !tried[a.Repo] && a.Why != Midway && a.Host != "" })
		if at < 0 {
			return done, nil
		}
		tried[done.Apart[at].Repo] = true
		if err := w.join(ctx, done.Apart[at], &done); err != nil {
			return done, err
		}
	}
}

// join has the guest's git merge the host's commit, or rebase on it if the host has rewritten its history.
func (w *Workspace) join(ctx context.Context, apart Apart, done *Integrated) error {
	s, err := w.open(ctx, nil)
	if err != nil {
		return err
	}
	defer s.close()
	r := s.repoOf(apart.Repo + "/")
	rv, err := s.ask(ctx, question{isSync: true})
	if err != nil || r == nil || !r.standing.Present {
		return err
	}
	onto, name := r.commit, apart.Host
	// Another branch of the host's is not poured into the guest's, unless it has grown from that.
	if branch := branchOf(r.standing.Head); !r.isOnSameBranch() && !r.contains(onto, r.stands) {
		if onto, name = git.IDOrZero(r.refs["refs/heads/"+branch]), "host/"+branch; r.contains(r.stands, onto) {
			return nil
		}
	}
	tip := git.IDOrZero(r.standing.Commit)
	if onto.IsZero() {
		return nil
	}
	shared := rv.committedByHost(r, onto)
	cleaned, err := s.clearHostEdits(ctx, r, tip, onto, shared)
	if err != nil {
		return err
	}
	request := wire.IntegrateRequest{Repo: wire.String(r.Path), From: git.HexOrEmpty(tip), Cleaned: git.HexOrEmpty(cleaned), Onto: onto.String(), Name: wire.String(name), Shared: shared}
	since := r.stands
	// Commits that the host has taken in another form, as by a squash, are not merged again.
	for earlier, b := range s.Brought {
		if as := git.IDOrZero(b.As); onto == r.commit && r.contains(as, since) && r.contains(cleaned, as) && s.isAbsorbed(r, git.IDOrZero(earlier)) {
			since = as
		}
	}
	if !r.contains(onto, since) {
		request.Since = since.String()
	}
	reply, err := wire.Integrate.Call(ctx, w.Guest, request)
	if err != nil {
		return hint.With(fmt.Errorf("bring %s into %s: %w", name, w.Name, err), "put that right in `sandbox shell %s`, then repeat the command", w.Name)
	}
	done.Joined = append(done.Joined, name)
	for _, path := range reply.Conflicts[:min(len(reply.Conflicts), protocol.MaxNamed)] {
		done.Conflicts = append(done.Conflicts, r.Path+path)
	}
	return nil
}

// committedByHost returns the files that a commit has just as both sides last had them.
func (rv *review) committedByHost(r *hostRepo, commit git.ID) (names wire.Strings) {
	isRewound := map[string]bool{}
	for _, c := range rv.differing {
		isRewound[c.Path] = c.base.Entry != filetree.Find(rv.files, c.Path).Entry
	}
	for _, path := range slices.Compact(filetree.Paths(rv.trail)) {
		if rv.repoOf(path) == r && !isRewound[path] && rv.fileAt(r, commit, path).Entry == filetree.Find(rv.files, path).Entry {
			names = append(names, r.GitPath(path))
		}
	}
	return names
}

// clearHostEdits takes the host's uncommitted edits out of the guest's files and commits,
// where they would conflict with what the host has since made of them. It leaves
// the files that kept names, and returns what is to take the place of tip.
func (s *session) clearHostEdits(ctx context.Context, r *hostRepo, tip, onto git.ID, kept []string) (git.ID, error) {
	p := s.newPush()
	p.anywhere = true
	for _, path := range slices.Compact(filetree.Paths(s.trail)) {
		if s.repoOf(path) != r || r.filterOf(path) != "" || filetree.HasPath(kept, r.GitPath(path)) {
			continue
		}
		committed, shared := s.fileAt(r, r.stands, path), filetree.Find(s.files, path)
		if committed.IsZero() && r.entryAt(onto, path).IsZero() {
			continue
		}
		if v := s.withoutHostEdits(s.originals.version(shared), s.originals.version(committed)); v.Entry != shared.Entry {
			s.originals.keepText(v)
			p.edits = append(p.edits, edit{base: shared, host: filetree.ListedFile{Stat: filetree.Stat{File: v.File}}})
		}
	}
	cleaned := tip
	if tip != r.stands && len(s.trail)+len(s.Brought) > 0 {
		arrival, err := s.newArrival(r)
		if err != nil {
			return tip, err
		}
		defer arrival.batch.Discard()
		if cleaned, err = arrival.receive(ctx, tip); err == nil {
			err = arrival.keep(cleaned)
		}
		if cleaned != tip {
			p.histories[r] = s.historyOf(r)
			p.histories[r].extra = cleaned
		}
		if err != nil {
			return tip, err
		}
	}
	if len(p.edits)+len(p.histories) == 0 {
		return cleaned, nil
	}
	err := p.run(ctx)
	if err == nil && len(p.clashing) > 0 {
		err = p.mergeIn(ctx)
	}
	if err != nil {
		return tip, err
	}
	return cleaned, s.save(s.baseline)
}
