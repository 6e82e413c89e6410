package memory

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory/forget"
	"github.com/sandbox/sandbox/internal/merge"
)

// revertsLine is git's wording, so that git and Revert recognise each other's reverts.
const revertsLine = "This reverts commit "

// RevertOptions say what to undo: some commits, or all those of a writer.
type RevertOptions struct {
	Commits []string
	By      string // as in LogOptions
	DryRun  bool
}

// Reverted is the result of Revert.
type Reverted struct {
	Head    string   `json:"head"`
	Commits []string `json:"commits"` // that were undone, newest first
	Changes []Change `json:"changes"`
	// Review lists the files whose reverted lines someone has since rewritten. The rewrite stays.
	Review []string `json:"review"`
}

// Revert undoes commits in one new commit, and keeps what others have written since.
// It skips a commit that is already reverted.
func (v *Vault) Revert(ctx context.Context, options RevertOptions) (result Reverted, err error) {
	batch := v.Repo.NewBatch()
	defer batch.Discard()
	if options.DryRun {
		head, err := v.Repo.Head()
		if err != nil {
			return result, err
		}
		plan, err := v.planRevert(ctx, batch, head, options)
		return plan.result(head), err
	}
	err = v.Repo.Update(ctx, func(t *git.Txn) error {
		if _, err := v.commit(ctx, t, ""); err != nil {
			return err
		}
		plan, err := v.planRevert(ctx, batch, t.Head, options)
		if err == nil && len(plan.changes) > 0 {
			err = v.commitRevert(ctx, t, batch, plan, v.Mask(ctx, plan.message(options.By)))
		}
		result = plan.result(t.Head)
		return err
	})
	return result, err
}

// commitRevert commits only the final files from drafts, which also holds each
// intermediate version.
func (v *Vault) commitRevert(ctx context.Context, t *git.Txn, drafts *git.Batch, plan revertPlan, message string) error {
	batch := v.Repo.NewBatch()
	defer batch.Discard()
	entries := map[string]git.Entry{}
	for _, c := range plan.changes {
		if entries[c.Path] = c.New; !c.New.IsFile() {
			continue
		}
		data, err := drafts.Blob(c.New.ID)
		if err != nil {
			return err
		}
		data, _ = v.secretSet(ctx).Named(data) // an old version can hold what has become a secret since
		id, err := batch.PutBlob(data)
		if err != nil {
			return err
		}
		entries[c.Path] = git.Entry{Mode: c.New.Mode, ID: id}
	}
	return v.commitEntries(ctx, t, batch, entries, message)
}

type revertPlan struct {
	commits []git.Commit // newest first
	changes []git.Change
	review  []string
}

func (p revertPlan) result(head git.ID) Reverted {
	result := Reverted{git.HexOrEmpty(head), []string{}, changesOf(p.changes), append([]string{}, p.review...)}
	for _, c := range p.commits {
		result.Commits = append(result.Commits, c.ID.String())
	}
	return result
}

// message quotes no commit subject, which could repeat the text that is being reverted.
func (p revertPlan) message(by string) string {
	var message strings.Builder
	switch {
	case by != "":
		fmt.Fprintf(&message, "Revert what %s wrote\n\n", by)
	case len(p.commits) == 1:
		fmt.Fprintf(&message, "Revert %s\n\n", git.Short(p.commits[0].ID))
	default:
		fmt.Fprintf(&message, "Revert %d commits\n\n", len(p.commits))
	}
	for _, c := range p.commits {
		fmt.Fprintf(&message, "%s%s.\n", revertsLine, c.ID)
	}
	return message.String()
}

// planRevert computes a revert, and writes the resulting files to batch.
func (v *Vault) planRevert(ctx context.Context, batch *git.Batch, head git.ID, options RevertOptions) (plan revertPlan, err error) {
	if plan.commits, err = v.toRevert(ctx, head, options); err != nil || len(plan.commits) == 0 {
		return plan, err
	}
	undoer, err := merge.NewUndoer(batch, head, mergeRules())
	if err != nil {
		return plan, err
	}
	for _, c := range plan.commits {
		if err := context.Cause(ctx); err != nil {
			return plan, err
		}
		if err := undoer.Undo(c.ID, firstParent(c)); err != nil {
			return plan, err
		}
	}
	edits := undoer.Edits()
	// Never delete a record of forgetting: the erasure is permanent, and clones that
	// have not synced yet need the record.
	maps.DeleteFunc(edits, func(path string, e git.Entry) bool { return e.ID.IsZero() && strings.HasPrefix(path, forget.Dir+"/") })
	undone, err := batch.CommitEdits(head, edits, "Undo")
	if err != nil {
		return plan, err
	}
	plan.review = undoer.NeedReview()
	plan.changes, err = batch.DiffCommits(head, undone)
	return plan, err
}

// toRevert returns the commits that options select and that are not yet reverted,
// children first. It ignores dates, since a guest chooses its own.
//
// When selecting by writer, a marked merge is reverted in place of the commits that it
// brought in. Those commits could appear to add the whole vault, as after `rm -rf .git`.
func (v *Vault) toRevert(ctx context.Context, head git.ID, options RevertOptions) ([]git.Commit, error) {
	named := map[git.ID]bool{}
	for _, name := range options.Commits {
		c, err := v.resolve(ctx, head, name)
		if err != nil {
			return nil, err
		}
		if named[c.ID] = true; len(c.Parents) == 0 {
			return nil, hint.With(fmt.Errorf("%s starts a history, so there is nothing before it to go back to", git.Short(c.ID)),
				"delete the notes that are wrong, or use --by")
		}
	}
	history, err := v.Repo.Compare(head, git.ID{})
	if err != nil {
		return nil, err
	}
	var commits []git.Commit
	reverted, counts, known := map[git.ID]bool{}, map[git.ID]bool{head: true}, options.By == ""
	for _, step := range slices.Backward(history.Ahead) {
		c, err := v.Repo.Commit(step.ID)
		if err != nil {
			return nil, err
		}
		marked := !markOf(c.Author).IsZero()
		for i, parent := range c.Parents {
			counts[parent] = counts[parent] || counts[c.ID] && (i == 0 || !marked)
		}
		byWriter := options.By != "" && isBy(c.Author, options.By)
		if known = known || byWriter; reverted[c.ID] {
			continue
		}
		if named[c.ID] || byWriter && counts[c.ID] && (marked || len(c.Parents) == 1) {
			commits = append(commits, c)
		} else if !marked { // a guest could falsely claim to have reverted its own commits
			maps.Copy(reverted, revertedIn(c.Message))
		}
	}
	if !known {
		writers, _ := v.Writers()
		return nil, hint.With(fmt.Errorf("no commit is by %q", options.By), "the latest are by %s", strings.Join(writers[:min(len(writers), 20)], ", "))
	}
	return commits, nil
}

// revertedIn returns the commits that a message says are undone.
func revertedIn(message string) map[git.ID]bool {
	ids := map[git.ID]bool{}
	for line := range strings.Lines(message) {
		if rest, ok := strings.CutPrefix(line, revertsLine); ok {
			if id, err := git.ParseID(rest[:min(len(rest), 2*len(git.ID{}))]); err == nil {
				ids[id] = true
			}
		}
	}
	return ids
}
