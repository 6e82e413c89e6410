package memorysync

import (
	"context"
	"errors"
	"time"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/memory"
)

// pullEvery is how soon what was learned on another machine arrives.
const pullEvery = time.Minute

// keepRemote pushes whenever the vault has moved, and pulls now and then. It is
// apart from the exchanges, so that a slow network never delays a local save.
func (c *Syncer) keepRemote(ctx context.Context) {
	var tried git.ID
	var pulled time.Time
	var again retry
	for pause(ctx) {
		head, pull := c.head(ctx), time.Since(pulled) > pullEvery || again.isDue()
		if head == tried && !pull {
			continue
		}
		err := c.syncRemote(ctx, pull)
		if tried = head; pull {
			pulled = time.Now()
		}
		if again.after(err == nil); again.wait == firstRetry && ctx.Err() == nil {
			c.Log.Printf("memory: %q", err)
		}
	}
}

func (c *Syncer) syncRemote(ctx context.Context, pull bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if !c.NoPush {
		if pushed, err := c.Push(ctx); pushed || err != nil {
			return err // a push pulls too
		}
	}
	if !pull {
		return nil
	}
	v, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer v.Close()
	if _, err := v.Pull(ctx, memory.SyncOptions{}); !errors.Is(err, memory.ErrNoRemote) {
		return err
	}
	return nil
}

// Push is the function Push for the courier's vault.
func (c *Syncer) Push(ctx context.Context) (bool, error) {
	place, err := c.guarded()
	if err != nil {
		return false, err
	}
	return Push(ctx, place)
}

// Push pushes the vault if it has commits that wait, and reports whether it did.
func Push(ctx context.Context, place memory.Place) (bool, error) {
	v, err := memory.Open(ctx, place)
	if err != nil {
		return false, err
	}
	defer v.Close()
	if _, waiting, err := v.Unpushed(); err != nil || waiting == 0 {
		return false, err
	}
	_, err = v.Push(ctx, memory.SyncOptions{})
	return err == nil, err
}
