package memorysync

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	// maxHaves is how far back the two sides look for a common commit. Beyond that they
	// send their whole history, which is slower but still correct.
	maxHaves = 256
	// maxReported bounds each list in a Report.
	maxReported = 20
)

// guestLimits bound what a guest can send at once.
func guestLimits() git.Limits {
	limits := git.VaultLimits()
	limits.Bundle, limits.Objects, limits.Expanded = 1<<30, 1_000_000, 8<<30
	limits.SmallCommits = true
	return limits
}

// collection is the result of asking a guest for its history.
type collection struct {
	memory.Admitted
	sent   git.ID // the guest's head
	common git.ID // a commit that both have
}

// collect merges the guest's history into v.
func (s *Syncer) collect(ctx context.Context, v *memory.Vault, scope wire.CollectScope) (got collection, err error) {
	if err := v.Repo.CheckBranch(); err != nil {
		return got, err
	}
	head, err := v.Repo.Head()
	if err != nil {
		return got, err
	}
	mark := memory.NewMark(s.Name, s.Agent, false)
	req := wire.CollectRequest{Scope: scope, Author: mark.Identity().Name, Email: mark.Identity().Email}
	err = v.Repo.Log(head, func(commit git.Commit) (bool, error) {
		req.Have = append(req.Have, commit.ID.String())
		return len(req.Have) < maxHaves, nil
	})
	if err != nil {
		return got, err
	}

	// The call can outlive its context, so it writes to a pipe rather than to the vault.
	var reply wire.Collected
	r, w := io.Pipe()
	defer r.Close()
	go func() {
		var err error
		reply, err = wire.Collect.Converse(ctx, s.Guest, req, func(stream *wire.Stream) (wire.Collected, error) {
			if _, err := io.Copy(w, stream.Reader()); err != nil {
				return wire.Collected{}, err
			}
			return wire.Collect.Reply(stream)
		})
		w.CloseWithError(err)
	}()
	bundle := bufio.NewReader(r)
	if _, err := bundle.Peek(1); errors.Is(err, io.EOF) {
		return got, nil
	} else if err != nil {
		return got, err
	}
	batch := v.Repo.NewBatch()
	defer batch.Discard()
	if got.sent, err = batch.Receive(ctx, bundle, guestLimits()); err != nil {
		return got, err
	}
	if got.Admitted, err = v.Admit(ctx, batch, got.sent, mark); err != nil {
		return got, err
	}
	got.Refused = append(got.Refused, reply.Skipped...)
	if got.Commit == got.sent {
		got.common = got.sent
	} else if slices.Contains(req.Have, reply.Common) {
		got.common = git.IDOrZero(reply.Common)
	}
	return got, nil
}

// deliverHead sends the vault's head to the guest, and remembers which commit that was.
func (s *Syncer) deliverHead(ctx context.Context, v *memory.Vault, got collection) (delivered wire.Delivered, err error) {
	leftOut, err := v.WithoutOversized(ctx, func() (err error) {
		if err = v.Repo.CheckBranch(); err == nil {
			s.vaultHead, err = v.Repo.Head()
		}
		if err == nil {
			delivered, err = s.deliver(ctx, v, got, s.vaultHead)
		}
		return err
	})
	for _, path := range leftOut {
		s.Log.Printf("memory: took the oversized %q out of the vault's commits", path)
	}
	return delivered, err
}

// deliver offers the guest tip, which contains what was collected.
func (s *Syncer) deliver(ctx context.Context, v *memory.Vault, got collection, tip git.ID) (wire.Delivered, error) {
	bundle, err := v.Repo.Bundle(ctx, git.MainBranch, tip, got.common)
	if err != nil {
		return wire.Delivered{}, err
	}
	defer bundle.Close()
	req := wire.DeliverRequest{Collected: got.sent.String(), Admitted: got.Commit.String()}
	return wire.Deliver.Converse(ctx, s.Guest, req, func(stream *wire.Stream) (wire.Delivered, error) {
		if _, err := io.Copy(stream.Writer(), bundle); err != nil {
			return wire.Delivered{}, err
		}
		if err := stream.Send(wire.End, nil); err != nil {
			return wire.Delivered{}, err
		}
		return wire.Deliver.Reply(stream)
	})
}
