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
	// Joined are the guest's names for the host commits that git has merged or rebased onto.
	Joined []string
	// Conflicts are the files that git has left unmerged in the guest.
	Conflicts []string
}

// Integrate is Sync for `sandbox sync`. It also brings the host's commits into a guest that
// has work of its own, and restores the files that git in the guest has reverted.
func (w *Workspace) Integrate(ctx context.Context) (done Integrated, err error) {
	lock, err := w.lock(ctx)
	if err != nil {
		return done, err
	}
	defer lock.Close()
	done.Before, _ = w.LastReport()
	defer w.takeUnreported(&done.Synced)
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
		if err := w.integrateRepo(ctx, done.Apart[at], &done); err != nil {
			return done, err
		}
	}
}

// integrateRepo has git in the guest merge the host's commit, or rebase onto it if the host
// has rewritten its history.
func (w *Workspace) integrateRepo(ctx context.Context, apart Apart, done *Integrated) error {
	s, err := w.open(ctx, nil)
	if err != nil {
		return err
	}
	defer s.close()
	r := s.repoOf(apart.Repo + "/")
	rv, err := s.runReview(ctx, reviewOptions{isExplicit: true})
	if err != nil || r == nil || !r.guestHead.Present {
		return err
	}
	onto, name := r.commit, apart.Host
	// Do not merge a different host branch into the guest's, unless it descends from the
	// guest's base.
	if branch := branchOf(r.guestHead.Head); !r.isOnSameBranch() && !r.contains(onto, r.guestBase) {
		if onto, name = git.IDOrZero(r.refs["refs/heads/"+branch]), "host/"+branch; r.contains(r.guestBase, onto) {
			return nil
		}
	}
	tip := git.IDOrZero(r.guestHead.Commit)
	if onto.IsZero() {
		return nil
	}
	shared := rv.committedByHost(r, onto)
	cleaned, err := rv.clearHostEdits(ctx, r, tip, onto, shared)
	if err != nil {
		return err
	}
	request := wire.IntegrateRequest{Repo: wire.String(r.Path), From: git.HexOrEmpty(tip), Cleaned: git.HexOrEmpty(cleaned), Onto: onto.String(), Name: wire.String(name), Shared: shared}
	since := r.guestBase
	// Commits that the host has taken in another form, as by a squash, are not merged again.
	for earlier, b := range s.Imported {
		if as := git.IDOrZero(b.As); onto == r.commit && r.contains(as, since) && r.contains(cleaned, as) && s.isMergedOnHost(r, git.IDOrZero(earlier)) {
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

// committedByHost returns the files whose version in commit equals the baseline's.
func (rv *review) committedByHost(r *hostRepo, commit git.ID) (names wire.Strings) {
	isRewound := map[string]bool{}
	for _, c := range rv.differing {
		isRewound[c.Path] = c.base.Entry != filetree.Find(rv.files, c.Path).Entry
	}
	for _, path := range slices.Compact(filetree.Paths(rv.versionLog)) {
		if rv.repoOf(path) == r && !isRewound[path] && rv.fileAt(r, commit, path).Entry == filetree.Find(rv.files, path).Entry {
			names = append(names, r.GitPath(path))
		}
	}
	return names
}

// clearHostEdits removes the host's uncommitted edits from the guest's files and commits,
// where they would conflict with the host's later commits. It skips the files in kept, and
// returns the commit that replaces tip.
func (rv *review) clearHostEdits(ctx context.Context, r *hostRepo, tip, onto git.ID, kept []string) (git.ID, error) {
	p := rv.newPush()
	p.ignoresBase = true
	for _, path := range slices.Compact(filetree.Paths(rv.versionLog)) {
		if rv.repoOf(path) != r || r.filterOf(path) != "" || filetree.HasPath(kept, r.GitPath(path)) {
			continue
		}
		committed, shared := rv.fileAt(r, r.guestBase, path), filetree.Find(rv.files, path)
		if committed.IsZero() && r.entryAt(onto, path).IsZero() {
			continue
		}
		if v := rv.withoutHostEdits(rv.texts.version(shared), rv.texts.version(committed)); v.Entry != shared.Entry {
			rv.texts.keepText(v)
			p.edits = append(p.edits, edit{base: shared, host: filetree.ListedFile{Stat: filetree.Stat{File: v.File}}})
		}
	}
	cleaned := tip
	if tip != r.guestBase && len(rv.versionLog)+len(rv.Imported) > 0 {
		imported, err := rv.newImport(r)
		if err != nil {
			return tip, err
		}
		defer imported.batch.Discard()
		imported.onto = onto
		if cleaned, err = imported.receive(ctx, tip); err == nil {
			err = imported.keep(cleaned)
		}
		if cleaned != tip {
			p.histories[r] = rv.historyOf(r)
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
	if err == nil && len(p.conflicting) > 0 {
		err = p.sendMerges(ctx)
	}
	if err != nil {
		return tip, err
	}
	return cleaned, rv.save(rv.baseline)
}
