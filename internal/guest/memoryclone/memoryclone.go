// Package memoryclone is the guest's half of memory sync. It sends the commits of
// the guest's clone to the host, and checks out the history that the host returns.
// Package memorysync is the host's half.
package memoryclone

import (
	"context"
	"io"
	"os/signal"
	"slices"
	"syscall"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/wire"
)

// maxSkipped bounds the list of skipped files in a reply.
const maxSkipped = 20

// Main answers one call from the host on stdin, and returns the exit code.
func Main() int {
	// The last call comes after a shutdown has signalled every process, which may find this one standing by.
	signal.Ignore(syscall.SIGTERM)
	return Services(wire.Memory).AnswerStdin()
}

// clone is the directory of the guest's vault.
type clone string

// Services returns the handlers for the clone in dir.
func Services(dir string) wire.Mux {
	c, services := clone(dir), wire.Mux{}
	wire.Collect.Handle(services, c.collect)
	wire.Deliver.Handle(services, c.deliver)
	wire.OfferReady(services)
	return services
}

func (c clone) collect(s *wire.Stream, req wire.CollectRequest) (wire.Collected, error) {
	ctx := context.Background()
	var reply wire.Collected
	v, err := memory.OpenFollower(ctx, c.place(), wire.User)
	if err != nil {
		return reply, err
	}
	defer v.Close()
	_ = v.SetAuthor(git.Identity{Name: req.Author, Email: req.Email}) // on failure, the host rewrites each commit's author
	var common git.ID
	if at := slices.IndexFunc(req.Have, func(id string) bool { return v.Repo.Has(git.IDOrZero(id)) }); at >= 0 {
		reply.Common, common = req.Have[at], git.IDOrZero(req.Have[at])
	}
	var bundle *git.Bundle
	var skipped []string
	leftOut, err := v.WithoutOversized(ctx, func() (err error) {
		var tip git.ID
		if tip, skipped, err = commitScope(ctx, v, req.Scope, common); err == nil && !tip.IsZero() {
			bundle, err = v.Repo.Bundle(ctx, git.MainBranch, tip, common)
		}
		return err
	})
	if err != nil {
		return reply, err
	}
	skipped = append(leftOut, skipped...)
	if reply.Skipped = skipped[:min(len(skipped), maxSkipped)]; bundle != nil {
		defer bundle.Close()
		if _, err := io.Copy(s.Writer(), bundle); err != nil {
			return reply, err
		}
	}
	return reply, s.Send(wire.End, nil)
}

// commitScope returns a commit that holds the notes in scope, making one if necessary.
func commitScope(ctx context.Context, v *memory.Vault, scope wire.CollectScope, common git.ID) (tip git.ID, skipped []string, err error) {
	tip, err = v.Repo.Head()
	switch scope {
	case wire.Edits:
		committed, err := v.Commit(ctx, "")
		return git.IDOrZero(committed.Head), committed.Skipped, err
	case wire.Files:
		// common may have been delivered but never checked out, so start from the merge base.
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
	v, err := memory.Open(ctx, c.place())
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
	moved, err := v.Follow(ctx, git.IDOrZero(req.Collected), git.IDOrZero(req.Admitted), tip)
	return wire.Delivered{Held: !moved}, err
}

func (c clone) place() memory.Place {
	return memory.Place{Dir: string(c), Env: new(config.ProcessEnv())}
}
