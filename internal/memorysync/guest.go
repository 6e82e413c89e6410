package memorysync

import (
	"context"
	"slices"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/wire"
)

// Answer is the main function of the process in a guest that answers one call.
func Answer() int { return clone(wire.Memory).services().AnswerStdin() }

// clone is the directory of the guest's vault.
type clone string

func (c clone) services() wire.Mux {
	services := wire.Mux{}
	wire.Collect.Handle(services, c.collect)
	wire.Deliver.Handle(services, c.deliver)
	return services
}

func (c clone) collect(s *wire.Stream, req wire.CollectRequest) (wire.Collected, error) {
	ctx := context.Background()
	var reply wire.Collected
	v, err := memory.OpenFollower(ctx, string(c), wire.User)
	if err != nil {
		return reply, err
	}
	defer v.Close()
	_ = v.SignAs(git.Identity{Name: req.Author, Email: req.Email}) // if not, the host copies each commit
	var common git.ID
	if at := slices.IndexFunc(req.Have, func(id string) bool { return v.Repo.Has(parse(id)) }); at >= 0 {
		reply.Common, common = req.Have[at], parse(req.Have[at])
	}
	var bundle *git.Bundle
	var skipped []string
	leftOut, err := v.WithoutOversized(ctx, func() (err error) {
		var tip git.ID
		if tip, skipped, err = gather(ctx, v, req.Scope, common); err == nil && !tip.IsZero() {
			bundle, err = v.Repo.Bundle(ctx, git.MainBranch, tip, common)
		}
		return err
	})
	if err != nil {
		return reply, err
	}
	skipped = append(leftOut, skipped...)
	if reply.Skipped = skipped[:min(len(skipped), mostPaths)]; bundle == nil {
		return reply, s.Send(wire.End, nil)
	}
	defer bundle.Close()
	return reply, send(s, bundle)
}

// gather returns a commit that has the notes in scope.
func gather(ctx context.Context, v *memory.Vault, scope wire.CollectScope, common git.ID) (tip git.ID, skipped []string, err error) {
	tip, err = v.Repo.Head()
	switch scope {
	case wire.Edits:
		committed, err := v.Commit(ctx, "")
		return parse(committed.Head), committed.Skipped, err
	case wire.Files:
		// What was delivered but held back is newer than the files.
		if history, _ := v.Repo.Compare(tip, common); len(history.Bases) > 0 {
			common = history.Bases[0]
		}
		return v.Repo.Salvage(ctx, common, "Salvage the notes of a sandbox")
	default:
		return tip, nil, err
	}
}

func (c clone) deliver(s *wire.Stream, req wire.DeliverRequest) (wire.Delivered, error) {
	ctx := context.Background()
	v, err := memory.Open(ctx, memory.Place{Dir: string(c)})
	if err != nil {
		return wire.Delivered{}, err
	}
	defer v.Close()
	batch := v.Repo.NewBatch()
	defer batch.Discard()
	tip, err := batch.Receive(ctx, s.Reader(), git.VaultLimits())
	if err == nil {
		err = batch.Keep()
	}
	if err != nil {
		return wire.Delivered{}, err
	}
	moved, err := v.Follow(ctx, parse(req.Collected), parse(req.Admitted), tip)
	return wire.Delivered{Held: !moved}, err
}
