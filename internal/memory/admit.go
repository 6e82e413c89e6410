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

// Admitted is what a vault took of a history that it does not trust.
type Admitted struct {
	// Commit stands for that history's tip, and is the tip if nothing was changed.
	Commit  git.ID
	Refused []string // paths, sorted
	Masked  []string // the secrets that were taken out, as "NAME in PATH:LINE", sorted
}

// Admit is [Vault.Merge] for commits that may try to plant what the host would
// follow or run: links, submodules, and the settings of editors and git. Such
// commits are copied without those changes, so that the notes in and after them
// still arrive. A secret is replaced by its name, and every new commit gets the
// mark, whoever it claims to be by. Admitting a history twice adds it once, even
// under another mark.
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
		f.mask = masker{v.sieve(ctx), batch, map[git.ID]maskedBlob{}, map[string]bool{}}
		if f.twins, err = commitsSince(batch.Objects, head, theirs); err != nil {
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
		// The originals would lie in .git unreachable, secrets and all.
		if err := batch.Retain(result.Commit); err != nil {
			return Admitted{}, err
		}
	}
	_, err = v.join(ctx, batch, result.Commit, func(ours git.ID) (git.ID, error) {
		return mergeAs(batch, mark, ours, result.Commit, hasMerge)
	})
	return result, err
}

// mergeAs merges a guest's history in a commit that has its mark as the author.
// Against its first parent, that commit is all that the guest has changed.
//
// A merge of the guest's own can hide changes, or put the vault's history second.
// So a history with one is never fast-forwarded to, and the mark is then the
// committer too, for which [Vault.Log] lists the merge.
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

// isRefused reports whether a change could plant something, or would be stored in
// the clear where the user has git encrypt it.
func isRefused(c git.Change, filters *git.Filters) bool {
	return isReserved(c.Path) || !c.New.IsZero() && !c.New.IsFile() || filters.Of(c.Path) != ""
}

// isReserved reports whether a file is the user's alone to change.
func isReserved(file string) bool {
	dir, name := path.Split(file)
	switch strings.ToLower(name) {
	case "head": // git would take its folder for a repository
		return true
	case "config", "config.worktree", "commondir": // which it would obey, beside a HEAD of the user's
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

// filter copies commits, parents first.
type filter struct {
	repo    *git.Repo
	head    git.ID
	filters *git.Filters
	batch   *git.Batch
	mark    Mark
	// twins is the vault's commits that the guest lacks, by fingerprint. A fork or a
	// restored snapshot offers one of them again, and must not undo its revert.
	twins   map[git.ID]git.ID
	seen    map[git.ID]filtered
	refused map[string]bool
	mask    masker
}

type filtered struct {
	commit git.ID
	// trusted is the latest of its ancestors that the vault has. What the user put
	// in that one, such as an editor's settings, may and must stay as it is.
	trusted git.ID
}

func (f filter) lookUp(id git.ID) filtered {
	if known, ok := f.seen[id]; ok {
		return known
	}
	return filtered{id, id}
}

func (f filter) apply(commit git.ID) (filtered, error) {
	// Where dates are wrong, a comparison also lists commits that the vault has.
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
	if changed || !held { // what git has reset away in the vault keeps its author
		changed = f.mark.stamp(&c) || changed
	}
	if len(edits) > 0 {
		if c.Tree, err = f.batch.EditTree(c.Tree, edits); err != nil {
			return filtered{}, err
		}
	}
	if cleaned && len(c.Parents) == 1 {
		if parent, err := f.batch.Commit(c.Parents[0]); err != nil || parent.Tree == c.Tree {
			return filtered{parent.ID, trusted}, err // nothing is left of it
		}
	}
	if twin, ok := f.twins[fingerprint(c)]; ok {
		return filtered{twin, trusted}, nil
	}
	if changed {
		commit, err = f.batch.PutCopy(c)
	}
	return filtered{commit, trusted}, err
}
