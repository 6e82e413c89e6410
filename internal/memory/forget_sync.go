package memory

import (
	"cmp"
	"context"
	"slices"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/memory/forget"
)

// rules returns the rules that the vault has carried out, and the others that
// one of the commits has a record of.
func (v *Vault) rules(objects git.Objects, commits ...git.ID) (done, news forget.Rules, err error) {
	known, err := readState(v.Dir)
	if err != nil {
		return nil, nil, err
	}
	for _, commit := range commits {
		recorded, err := forget.Recorded(objects, commit)
		if err != nil {
			return nil, nil, err
		}
		news = news.With(recorded.Without(known.Forgotten))
	}
	return known.Forgotten, news, nil
}

// withoutForgotten returns a guest's history as the vault would have rewritten it,
// and drops the rest from the batch. No rule is taken from a guest.
func (v *Vault) withoutForgotten(ctx context.Context, batch *git.Batch, head, theirs git.ID) (git.ID, error) {
	done, news, err := v.rules(batch.Objects, head)
	if err != nil {
		return git.ID{}, err
	}
	due, err := done.With(news).Unheard(batch.Objects, theirs, head)
	if err != nil {
		return git.ID{}, err
	}
	clean, err := forget.NewRewriter(batch, due).Rewrite(ctx, theirs)
	if err != nil || clean == theirs {
		return clean, err
	}
	return clean, batch.Retain(clean)
}

// hear makes the vault and a remote's heads obey each other's rules before they are
// merged. It returns what stands for the heads, and how the vault's files changed.
func (v *Vault) hear(ctx context.Context, batch *git.Batch, heads []git.ID) (clean []git.ID, erased []git.Change, err error) {
	head, err := v.Repo.Head()
	if err != nil {
		return nil, nil, err
	}
	done, news, err := v.rules(batch.Objects, append([]git.ID{head}, heads...)...)
	if err != nil || len(done)+len(news) == 0 {
		return heads, nil, err
	}
	if head.IsZero() && len(heads) == 1 {
		return heads, nil, v.adopt(ctx, news)
	}
	due := news
	others := heads
	if len(heads) == 0 {
		others = []git.ID{{}}
	}
	for _, theirs := range others {
		for _, pair := range [][2]git.ID{{head, theirs}, {theirs, head}} {
			unheard, err := done.Without(due).Unheard(batch.Objects, pair[0], pair[1])
			if err != nil {
				return nil, nil, err
			}
			due = due.With(unheard)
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
	case !isClean || len(news) > 0:
		erased, err = v.obey(ctx, e, clean[1:]...)
	case !slices.Equal(clean[1:], heads):
		err = batch.Retain(clean[1:]...)
	}
	return clean[1:], erased, err
}

// adopt takes on rules without any work, in a vault that has no history of its own.
func (v *Vault) adopt(ctx context.Context, rules forget.Rules) error {
	return updateState(ctx, v.Dir, func(s *state) { s.Forgotten = s.Forgotten.With(rules) })
}

// obey erases by rules whose records are about to arrive.
func (v *Vault) obey(ctx context.Context, e erasure, keep ...git.ID) (erased []git.Change, err error) {
	err = v.Repo.Update(ctx, func(t *git.Txn) (err error) {
		if erased, err = v.erase(ctx, t, e, keep...); err != nil {
			return err
		}
		return v.endErasing(ctx, e.rules)
	})
	return erased, err
}

// hearLeader erases from a follower what the vault at tip has forgotten, and
// returns what stands for the commit sent after that.
func (v *Vault) hearLeader(ctx context.Context, tip, sent, admitted git.ID) (git.ID, error) {
	batch := v.Repo.NewBatch()
	defer batch.Discard()
	_, news, err := v.rules(batch.Objects, tip)
	if err != nil || len(news) == 0 {
		return sent, err
	}
	if head, err := v.Repo.Head(); err != nil || head.IsZero() {
		return sent, cmp.Or(err, v.adopt(ctx, news))
	}
	e := newErasure(batch, news)
	if sent, err = e.Rewrite(ctx, sent); err != nil {
		return sent, err
	}
	_, err = v.obey(ctx, e, tip, sent, admitted)
	return sent, err
}

// keepRecords returns the rules that the vault obeys, after committing any record
// that was deleted: a clone that has yet to hear needs it. tip moves on with that.
func (v *Vault) keepRecords(ctx context.Context, tip *git.ID) (forget.Rules, error) {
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
