package memory

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/merge"
)

// Admitted is the result of Admit.
type Admitted struct {
	// Commit is the filtered copy of the history's tip, or the tip itself if nothing changed.
	Commit  git.ID
	Refused []string // paths, sorted
	Masked  []string // the secrets that were taken out, as "NAME in PATH:LINE", sorted
}

// Admit is [Vault.Merge] for untrusted commits, which may try to plant files that the
// host would follow or run: symbolic links, submodules, and settings of editors and
// git. Such commits are copied without those changes, so their notes and later commits
// still arrive. A secret is replaced by its name, and every new commit gets mark as
// its author. Admitting a history twice adds it once, even under another mark.
func (v *Vault) Admit(ctx context.Context, batch *git.Batch, theirs git.ID, mark Mark) (Admitted, error) {
	head, err := v.Repo.Head()
	if err != nil {
		return Admitted{}, err
	}
	if theirs, err = v.withoutForgotten(ctx, batch, head, theirs); err != nil {
		return Admitted{}, err
	}
	history, err := batch.Compare(theirs, head)
	if err != nil {
		return Admitted{}, err
	}
	f := filter{repo: v.Repo, filters: v.Repo.Filters(), head: head, batch: batch, mark: mark, seen: map[git.ID]filtered{}, refused: map[string]bool{}}
	if len(history.Ahead) > 0 {
		f.mask = masker{v.secretSet(ctx), batch, map[git.ID]maskedBlob{}, map[string]bool{}}
		if f.duplicates, err = commitsSince(batch.Objects, head, theirs); err != nil {
			return Admitted{}, err
		}
	}
	hasMerge := false
	for _, c := range history.Ahead {
		hasMerge = hasMerge || len(c.Parents) > 1
		if err := context.Cause(ctx); err != nil {
			return Admitted{}, err
		}
		if f.seen[c.ID], err = f.apply(c.ID); err != nil {
			return Admitted{}, err
		}
	}
	result := Admitted{f.lookUp(theirs).commit, slices.Sorted(maps.Keys(f.refused)), slices.Sorted(maps.Keys(f.mask.found))}
	if result.Commit != theirs {
		// Otherwise the original commits would stay in .git, unreachable but with their secrets.
		if err := batch.Retain(result.Commit); err != nil {
			return Admitted{}, err
		}
	}
	_, err = v.mergeWith(ctx, batch, result.Commit, func(ours git.ID) (git.ID, error) {
		return mergeAs(batch, mark, ours, result.Commit, hasMerge)
	})
	return result, err
}

// mergeAs merges a guest's history in a commit whose author is mark. That commit's
// diff against its first parent is everything that the guest changed.
//
// A merge made by the guest can hide changes, or make the vault's history the second
// parent. So a history with a merge is never fast-forwarded to. In that case mark is
// the committer too, which makes [Vault.Log] list the merge.
func mergeAs(batch *git.Batch, mark Mark, ours, theirs git.ID, hasMerge bool) (git.ID, error) {
	message := "Merge the sandbox " + mark.Sandbox
	if batch.Author = mark.Identity(); hasMerge {
		batch.Committer = mark.Identity()
	}
	joined, err := merge.Commits(batch, ours, theirs, mergeRules(), message)
	if err != nil || !hasMerge || joined != theirs || ours.IsZero() || ours == theirs {
		return joined, err
	}
	tip, err := batch.Commit(theirs)
	if err != nil {
		return git.ID{}, err
	}
	return batch.PutCommit(tip.Tree, message, ours, theirs)
}

// commitsSince returns the commits that tip has and other lacks, by their fingerprint.
func commitsSince(objects git.Objects, tip, other git.ID) (map[git.ID]git.ID, error) {
	history, err := objects.Compare(tip, other)
	if err != nil {
		return nil, err
	}
	commits := make(map[git.ID]git.ID, len(history.Ahead))
	for _, step := range history.Ahead {
		c, err := objects.Commit(step.ID)
		if err != nil {
			return nil, err
		}
		commits[fingerprint(c)] = c.ID
	}
	return commits, nil
}

// fingerprint is the same for commits that differ only in who made them.
func fingerprint(c git.Commit) git.ID {
	return git.BlobID(fmt.Appendln(nil, c.Tree, c.Parents, c.Author.When.Unix(), c.Committer.When.Unix(), strings.TrimSpace(c.Message)))
}

// isRefused reports whether a change could plant a dangerous file, or would be
// stored in the clear where the user has a git filter encrypt it.
func isRefused(c git.Change, filters *git.Filters) bool {
	return isReserved(c.Path) || !c.New.IsZero() && !c.New.IsFile() || filters.Of(c.Path) != ""
}

// isReserved reports whether only the user may change a file.
func isReserved(file string) bool {
	dir, name := path.Split(file)
	switch strings.ToLower(name) {
	case "head": // git would treat its folder as a repository
		return true
	case "config", "config.worktree", "commondir": // git would obey them if the user had a HEAD there
		return true
	case ".gitignore", ".gitattributes": // they decide which of the user's notes are committed, and as what
		return true
	case ".gitmodules", ".lfsconfig": // they name servers
		return true
	case ".mailmap": // git would show another author in place of a mark
		return true
	default:
		isHook := strings.EqualFold(path.Base(dir), "hooks") && path.Ext(name) == ""
		return isHook || strings.Contains("/"+dir, "/.") // where editors keep their plugins
	}
}

// filter copies untrusted commits without their refused changes, parents first.
type filter struct {
	repo    *git.Repo
	head    git.ID
	filters *git.Filters
	batch   *git.Batch
	mark    Mark
	// duplicates holds the vault's commits that the guest lacks, by fingerprint. A fork
	// or a restored snapshot may send one of them again, which must not undo its revert.
	duplicates map[git.ID]git.ID
	seen       map[git.ID]filtered
	refused    map[string]bool
	mask       masker
}

type filtered struct {
	commit git.ID
	// trusted is the commit's latest ancestor that the vault has. Files that the user
	// put there, such as an editor's settings, must be left as they are.
	trusted git.ID
}

func (f filter) lookUp(id git.ID) filtered {
	if known, ok := f.seen[id]; ok {
		return known
	}
	return filtered{id, id}
}

func (f filter) apply(commit git.ID) (filtered, error) {
	// With wrong commit dates, Compare can also list commits that the vault has.
	held := f.repo.Has(commit)
	if held {
		if known, err := f.batch.Contains(f.head, commit); err != nil || known {
			return filtered{commit, commit}, err
		}
	}
	original, err := f.batch.Commit(commit)
	if err != nil {
		return filtered{}, err
	}
	c, trusted := original, git.ID{}
	c.Parents = nil
	for _, id := range original.Parents {
		parent := f.lookUp(id)
		c.Parents = append(c.Parents, parent.commit)
		if later, err := f.batch.Contains(parent.trusted, trusted); err != nil {
			return filtered{}, err
		} else if later {
			trusted = parent.trusted
		}
	}
	changes, err := f.batch.DiffCommits(trusted, c.ID)
	if err != nil {
		return filtered{}, err
	}
	edits := map[string]git.Entry{}
	for _, change := range changes {
		if isRefused(change, f.filters) {
			edits[change.Path], f.refused[change.Path] = change.Old, true
		} else if change.New.IsFile() {
			if err := f.mask.file(change, edits); err != nil {
				return filtered{}, err
			}
		}
	}
	cleaned := f.mask.commit(&c) || len(edits) > 0
	changed := cleaned || !slices.Equal(c.Parents, original.Parents)
	if changed || !held { // a vault commit that git reset away keeps its author
		changed = f.mark.stamp(&c) || changed
	}
	if len(edits) > 0 {
		if c.Tree, err = f.batch.EditTree(c.Tree, edits); err != nil {
			return filtered{}, err
		}
	}
	if cleaned && len(c.Parents) == 1 {
		if parent, err := f.batch.Commit(c.Parents[0]); err != nil || parent.Tree == c.Tree {
			return filtered{parent.ID, trusted}, err // the commit has become empty
		}
	}
	if duplicate, ok := f.duplicates[fingerprint(c)]; ok {
		return filtered{duplicate, trusted}, nil
	}
	if changed {
		commit, err = f.batch.PutCopy(c)
	}
	return filtered{commit, trusted}, err
}
