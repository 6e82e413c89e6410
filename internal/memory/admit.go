package memory

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/memory/git"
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
// still arrive. A secret is replaced by its name. The copies depend on nothing
// but the originals and the secrets, so admitting a history twice adds it once.
func (v *Vault) Admit(ctx context.Context, batch *git.Batch, theirs git.ID, message string) (Admitted, error) {
	head, err := v.Repo.Head()
	if err != nil {
		return Admitted{}, err
	}
	history, err := batch.Compare(theirs, head)
	if err != nil {
		return Admitted{}, err
	}
	f := filter{batch: batch, seen: map[git.ID]filtered{}, refused: map[string]bool{}}
	if len(history.Ahead) > 0 {
		f.mask = masker{v.sieve(ctx), batch, map[git.ID]maskedBlob{}, map[string]bool{}}
	}
	for _, c := range history.Ahead {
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
	_, err = v.Merge(ctx, batch, result.Commit, message)
	return result, err
}

// isRefused reports whether a change could plant something.
func isRefused(c git.Change) bool {
	return isReserved(c.Path) || !c.New.IsZero() && !c.New.IsFile()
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
	default:
		isHook := strings.EqualFold(path.Base(dir), "hooks") && path.Ext(name) == ""
		return isHook || strings.Contains("/"+dir, "/.") // where editors keep their plugins
	}
}

// filter copies commits, parents first.
type filter struct {
	batch   *git.Batch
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
		if isRefused(change) {
			edits[change.Path], f.refused[change.Path] = change.Old, true
		} else if change.New.IsFile() {
			if err := f.mask.file(change, edits); err != nil {
				return filtered{}, err
			}
		}
	}
	if masked := f.mask.commit(&c); !masked && len(edits) == 0 && slices.Equal(c.Parents, original.Parents) {
		return filtered{c.ID, trusted}, nil
	}
	if c.Tree, err = f.batch.EditTree(c.Tree, edits); err != nil {
		return filtered{}, err
	}
	if len(c.Parents) == 1 {
		if parent, err := f.batch.Commit(c.Parents[0]); err != nil || parent.Tree == c.Tree {
			return filtered{parent.ID, trusted}, err // nothing is left of it
		}
	}
	id, err := f.batch.PutCopy(c)
	return filtered{id, trusted}, err
}
