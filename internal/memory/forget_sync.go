package memory

import (
	"cmp"
	"context"
	"slices"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/memory/forget"
)

// forgetRules returns the rules that the vault has applied, and the new rules that
// are recorded in any of the commits.
func (v *Vault) forgetRules(objects git.Objects, commits ...git.ID) (done, incoming forget.Rules, err error) {
	known, err := readState(v.Dir)
	if err != nil {
		return nil, nil, err
	}
	for _, commit := range commits {
		recorded, err := forget.Recorded(objects, commit)
		if err != nil {
			return nil, nil, err
		}
		incoming = incoming.With(recorded.Without(known.Forgotten))
	}
	return known.Forgotten, incoming, nil
}

// withoutForgotten applies the vault's rules to a guest's history, and drops the
// original commits from the batch. Rules are never accepted from a guest.
func (v *Vault) withoutForgotten(ctx context.Context, batch *git.Batch, head, theirs git.ID) (git.ID, error) {
	done, incoming, err := v.forgetRules(batch.Objects, head)
	if err != nil {
		return git.ID{}, err
	}
	due, err := done.With(incoming).Unapplied(batch.Objects, theirs, head)
	if err != nil {
		return git.ID{}, err
	}
	clean, err := forget.NewRewriter(batch, due).Rewrite(ctx, theirs)
	if err != nil || clean == theirs {
		return clean, err
	}
	return clean, batch.Retain(clean)
}

// exchangeRules applies the vault's rules to a remote's heads, and theirs to the vault,
// before a merge. It returns the rewritten heads, and the changes to the vault's files.
func (v *Vault) exchangeRules(ctx context.Context, batch *git.Batch, heads []git.ID) (clean []git.ID, erased []git.Change, err error) {
	head, err := v.Repo.Head()
	if err != nil {
		return nil, nil, err
	}
	done, incoming, err := v.forgetRules(batch.Objects, append([]git.ID{head}, heads...)...)
	if err != nil || len(done)+len(incoming) == 0 {
		return heads, nil, err
	}
	if head.IsZero() && len(heads) == 1 {
		return heads, nil, v.markApplied(ctx, incoming)
	}
	due := incoming
	others := heads
	if len(heads) == 0 {
		others = []git.ID{{}}
	}
	for _, theirs := range others {
		for _, pair := range [][2]git.ID{{head, theirs}, {theirs, head}} {
			unapplied, err := done.Without(due).Unapplied(batch.Objects, pair[0], pair[1])
			if err != nil {
				return nil, nil, err
			}
			due = due.With(unapplied)
		}
	}
	e := newErasure(batch, due)
	clean = append([]git.ID{head}, heads...)
	for i := range clean {
		if clean[i], err = e.Rewrite(ctx, clean[i]); err != nil {
			return nil, nil, err
		}
	}
	switch isClean := clean[0] == head; {
	case !isClean || len(incoming) > 0:
		erased, err = v.applyIncomingRules(ctx, e, clean[1:]...)
	case !slices.Equal(clean[1:], heads):
		err = batch.Retain(clean[1:]...)
	}
	return clean[1:], erased, err
}

// markApplied stores rules without rewriting anything, for a vault that has no history yet.
func (v *Vault) markApplied(ctx context.Context, rules forget.Rules) error {
	return updateState(ctx, v.Dir, func(s *state) { s.Forgotten = s.Forgotten.With(rules) })
}

// applyIncomingRules erases by rules whose records are about to be merged.
func (v *Vault) applyIncomingRules(ctx context.Context, e erasure, keep ...git.ID) (erased []git.Change, err error) {
	err = v.Repo.Update(ctx, func(t *git.Txn) (err error) {
		if erased, err = v.erase(ctx, t, e, keep...); err != nil {
			return err
		}
		return v.endErasing(ctx, e.rules)
	})
	return erased, err
}

// applyHostRules erases from a guest's clone what the host's vault at tip has
// forgotten, and returns the rewritten ID of sent.
func (v *Vault) applyHostRules(ctx context.Context, tip, sent, admitted git.ID) (git.ID, error) {
	batch := v.Repo.NewBatch()
	defer batch.Discard()
	_, incoming, err := v.forgetRules(batch.Objects, tip)
	if err != nil || len(incoming) == 0 {
		return sent, err
	}
	if head, err := v.Repo.Head(); err != nil || head.IsZero() {
		return sent, cmp.Or(err, v.markApplied(ctx, incoming))
	}
	e := newErasure(batch, incoming)
	if sent, err = e.Rewrite(ctx, sent); err != nil {
		return sent, err
	}
	_, err = v.applyIncomingRules(ctx, e, tip, sent, admitted)
	return sent, err
}

// restoreRecords commits any record that was deleted, since a clone that has not synced
// yet needs it, and advances tip to that commit. It returns all of the vault's rules.
func (v *Vault) restoreRecords(ctx context.Context, tip *git.ID) (forget.Rules, error) {
	known, err := readState(v.Dir)
	if err != nil || len(known.Forgotten) == 0 {
		return nil, err
	}
	recorded, err := forget.Recorded(v.Repo.Objects, *tip)
	if err != nil || len(known.Forgotten.Without(recorded)) == 0 {
		return known.Forgotten, err
	}
	return known.Forgotten, v.Repo.Update(ctx, func(t *git.Txn) error {
		err := v.record(t, known.Forgotten)
		*tip = t.Head
		return err
	})
}
