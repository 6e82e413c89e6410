package workspace

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

// Fetched is the outcome of Fetch. Scripts depend on its JSON.
type Fetched struct {
	Sandbox  string   `json:"sandbox"`
	Branches []Branch `json:"branches"`
	// The remaining fields are the same as in Work. No branch holds those changes.
	Refused   []string `json:"refused"`
	Reverted  []string `json:"reverted"`
	Stashed   bool     `json:"stashed"`
	WorkTrees []string `json:"work_trees,omitempty"`
}

// Fetch makes branches of the guest's work, with the uncommitted part as a final commit. It
// changes no file in the project. The result is valid even if there is an error.
func (w *Workspace) Fetch(ctx context.Context) (Fetched, error) {
	done := Fetched{Sandbox: w.Name, Branches: []Branch{}, Refused: []string{}, Reverted: []string{}}
	err := w.review(ctx, reviewOptions{}, func(rv *review) (err error) {
		done.Refused, done.Reverted, done.Stashed = append(done.Refused, rv.Refused...), append(done.Reverted, rv.Reverted...), rv.Stashed
		done.WorkTrees = rv.WorkTrees
		if r := rv.repoOf(""); r == nil || r.unsupported != "" {
			why := "is not a git repository"
			if r != nil {
				why = r.unsupported
			}
			return hint.With(fmt.Errorf("%s %s, so no branch can be made", w.Dir, why), "take the work with `sandbox apply -n %s`", w.Name)
		}
		for _, r := range rv.repos {
			if _, hasBase := rv.Bases[r.Path]; !hasBase {
				r.guestBase = r.commit
			}
			tip := wire.Tip{Repo: wire.String(r.Path), Commit: git.HexOrEmpty(git.IDOrZero(r.guestHead.Commit))}
			if !r.guestHead.Present {
				tip.Commit = git.HexOrEmpty(r.guestBase)
			}
			if r.unsupported != "" {
				continue
			}
			isMidway := r.guestHead.Busy || slices.ContainsFunc(rv.differingIn(r), func(c Change) bool { return c.isUnmerged })
			branch, failure := rv.makeBranch(ctx, r, tip, !isMidway)
			if branch.IsCheckedOut = true; failure == nil && (branch.Name != "" || !branch.isWhole()) {
				done.Branches = append(done.Branches, branch)
			}
			if isMidway {
				midway := fmt.Errorf("git in %s has not finished a merge or a rebase, so the uncommitted work is left out", w.Name)
				failure = errors.Join(failure, hint.With(midway, "resolve that in `sandbox shell %s`, then fetch again", w.Name))
			}
			err = errors.Join(err, failure)
		}
		others, failure := rv.makeBranches(ctx, slices.DeleteFunc(rv.Tips, func(tip wire.Tip) bool { return tip.Branch == "" }))
		if done.Branches, err = append(done.Branches, others...), errors.Join(err, failure); len(done.Branches) == 0 {
			return err
		}
		return errors.Join(err, rv.save(rv.baseline))
	})
	return done, err
}

// maxUncommitted is the largest uncommitted file that Fetch commits, unless LFS stores it.
const maxUncommitted = 64 << 20

// commitUncommitted returns a commit on parent that holds the guest's uncommitted work, or
// parent if there is none.
func (rv *review) commitUncommitted(ctx context.Context, a *commitImport, parent git.ID) (id git.ID, tooLarge []string, err error) {
	r := a.repo
	paths, edits, err := rv.pathsOfWork(a, parent)
	if err != nil {
		return id, nil, err
	}
	var wanted []filetree.File
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		if f := paths[path]; f.Size > maxUncommitted && r.filterOf(path) != lfsFilter {
			tooLarge = append(tooLarge, path)
		} else {
			wanted = append(wanted, f)
		}
	}
	err = rv.fetch(ctx, wanted, wire.FetchRequest{}, func(f filetree.Stat, content func(io.Writer) error) (err error) {
		entry, before := f.Entry, a.entryAt(parent, f.Path)
		if f.Size > maxUncommitted && r.filterOf(f.Path) == lfsFilter {
			if isUntracked := len(rv.untrackedSteps(f.Path)) > 0 || a.copies.byID[f.ID] != ""; isUntracked && before.IsZero() {
				a.markPartial(f.Path)
				return content(io.Discard)
			}
			pointer, err := r.storeInLFS(content, f.Size)
			if err == nil {
				entry.ID, err = a.batch.PutBlob(pointer)
			}
			edits[r.GitPath(f.Path)] = entry
			return err
		}
		v, err := readVersion(f, content, maxUncommitted)
		if err == nil && f.Size > maxUncommitted {
			tooLarge = append(tooLarge, f.Path)
		} else if err == nil {
			a.noteCopy(v)
			edits[r.GitPath(f.Path)], err = a.store(a.guestsPart(v, a.versionOf(f.Path, before)), v, before)
		}
		return err
	})
	if errors.Is(err, errChangedDuringRead) {
		err = hint.With(err, "fetch again once the sandbox has finished writing it")
	}
	if err != nil {
		return id, nil, err
	}
	last, err := a.batch.Commit(parent)
	if err != nil || len(edits) == 0 {
		return parent, tooLarge, err
	}
	tree, err := a.batch.EditTree(last.Tree, edits)
	if err == nil && len(rv.versionLog) > 0 {
		tree, err = a.withCleanRenames(tree)
	}
	if err != nil || tree == last.Tree || tree.String() == git.EmptyTree && parent.IsZero() {
		return parent, tooLarge, err
	}
	// Reuse the earlier commit if the work has not changed.
	if earlier := rv.LastBranch[r.Path]; earlier.Committed == git.HexOrEmpty(parent) && r.has(git.IDOrZero(earlier.Commit)) {
		if c, err := a.batch.Commit(git.IDOrZero(earlier.Commit)); err == nil && c.Tree == tree {
			return c.ID, tooLarge, nil
		}
	}
	id, err = a.batch.PutCommit(tree, "Uncommitted work of the sandbox "+rv.Name, parent)
	return id, tooLarge, err
}

// withCleanRenames is cleanRenames for the tree of the last commit.
func (a *commitImport) withCleanRenames(tree git.ID) (git.ID, error) {
	base, err := a.batch.Commit(a.repo.guestBase)
	if err != nil {
		return tree, err
	}
	changes, err := a.batch.Diff(base.Tree, tree)
	stripped, edits := maps.Clone(a.stripped), map[string]git.Entry{}
	if err == nil {
		err = a.cleanRenames(changes, base.ID, edits)
	}
	if a.stripped = stripped; err != nil || len(edits) == 0 { // report only the paths that the guest's own commits held
		return tree, err
	}
	a.isRewritten = true
	return a.batch.EditTree(tree, edits)
}

// pathsOfWork returns the guest's files that the commit of uncommitted work may need, and the
// edits to parent that need no content from the guest.
func (rv *review) pathsOfWork(a *commitImport, parent git.ID) (paths map[string]filetree.File, edits map[string]git.Entry, err error) {
	r := a.repo
	paths, edits = map[string]filetree.File{}, map[string]git.Entry{}
	// Applied work still belongs to the guest until the host commits it.
	for _, path := range slices.Compact(filetree.Paths(rv.versionLog)) {
		if slices.ContainsFunc(sinceBase(rv.logOf(path)), func(step filetree.File) bool { return step.Stamp == byGuest }) && rv.repoOf(path) == r {
			paths[path] = filetree.Find(rv.files, path)
		}
	}
	// A file that the guest committed and then changed back matches the baseline, so the survey
	// omits it.
	if r.guestHead.Present {
		committed, err := a.batch.DiffCommits(r.guestBase, parent)
		if err != nil {
			return nil, nil, err
		}
		rules, absent := rv.hideRulesFor(rv.found), rv.absentFrom(r)
		for _, c := range committed {
			path := r.Path + c.Path
			// Skip deletions: a file that still exists after one is a file that git no longer
			// tracks.
			if !c.New.IsZero() && !isGitlink(c.Old) && !isGitlink(c.New) && rv.repoOf(path) == r && !rules.Forbids(path) && !absent.Covers(path) && !filetree.HasPath(rv.Refused, path) {
				paths[path] = filetree.Find(rv.files, path)
			}
		}
	}
	for _, c := range rv.differingIn(r) {
		if paths[c.Path] = c.guest; c.isStale() {
			delete(paths, c.Path)
			edits[r.GitPath(c.Path)] = r.entryAt(r.guestBase, c.Path)
		}
	}
	last, err := a.batch.Commit(parent)
	if err != nil || parent.IsZero() {
		return paths, edits, err
	}
	maps.DeleteFunc(paths, func(path string, f filetree.File) bool {
		committed, _ := a.batch.EntryAt(last.Tree, r.GitPath(path))
		return f.Entry == committed && len(rv.logOf(path)) == 0
	})
	return paths, edits, nil
}

// changesDigest returns a digest of the guest's changes in r.
func (rv *review) changesDigest(r *hostRepo) string {
	sum := sha256.New()
	for _, c := range rv.Changes {
		if rv.repoOf(c.Path) == r {
			_, _ = sum.Write(filetree.AppendRecord(nil, c.guest))
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// isAllFetched reports whether the guest's changes are all on branches that the host still has.
func (rv *review) isAllFetched() bool {
	isSafe := map[*hostRepo]bool{}
	for _, r := range rv.repos {
		b := rv.LastBranch[r.Path]
		isSafe[r] = b.Changes == rv.changesDigest(r) && r.contains(cmp.Or(git.IDOrZero(r.refs[protocol.BranchPrefix+b.Name]), r.commit), git.IDOrZero(b.Commit))
	}
	return !slices.ContainsFunc(rv.Changes, func(c Change) bool { return !isSafe[rv.repoOf(c.Path)] })
}
