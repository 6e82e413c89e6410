package sandbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/memory"
)

// Reverted is the result of Revert. Scripts depend on its JSON.
type Reverted struct {
	memory.Reverted
	// Pushed is the remote that has the revert, or "".
	Pushed string `json:"pushed"`
}

// Revert undoes commits of a vault. Unless syncing is nil, it pulls first and pushes after, so that
// every clone and sandbox follows. It reverts even if the remote cannot be reached, and then fails.
func Revert(ctx context.Context, v *memory.Vault, opts memory.RevertOptions, syncing *memory.SyncOptions) (result Reverted, err error) {
	// A pull must not change which commits a name such as HEAD means.
	if opts.Commits, err = v.Pin(ctx, opts.Commits); err != nil {
		return result, err
	}
	unsynced := memory.ErrNoRemote
	if syncing != nil && !opts.DryRun {
		_, unsynced = v.Pull(ctx, *syncing)
	}
	if result.Reverted, err = v.Revert(ctx, opts); err != nil || errors.Is(unsynced, memory.ErrNoRemote) {
		return result, err
	}
	if unsynced == nil {
		var pushed memory.Synced
		pushed, unsynced = v.Push(ctx, *syncing)
		result.Pushed = pushed.Remote
	}
	if unsynced != nil {
		err = errcode.NotPushed.Wrap(fmt.Errorf("it is undone here, but not pushed: %w", unsynced))
	}
	return result, hint.With(err, "run `sandbox memory push` when the remote works; --no-push accepts the wait")
}
