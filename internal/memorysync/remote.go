package memorysync

import (
	"context"
	"errors"
	"time"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/memory"
)

// pullInterval is how soon commits from another machine arrive.
const pullInterval = time.Minute

// remoteLoop pushes whenever the vault has new commits, and pulls periodically. It runs
// separately from the exchanges, so that a slow network never delays a local save.
func (s *Syncer) remoteLoop(ctx context.Context) {
	var tried git.ID
	var pulled time.Time
	var again retry
	for pause(ctx) {
		head, pull := s.head(ctx), time.Since(pulled) > pullInterval || again.isDue()
		if head == tried && !pull {
			continue
		}
		err := s.syncRemote(ctx, pull)
		if tried = head; pull {
			pulled = time.Now()
		}
		if again.after(err == nil); again.wait == minRetryDelay && ctx.Err() == nil {
			s.Log.Printf("memory: %q", err)
		}
	}
}

func (s *Syncer) syncRemote(ctx context.Context, pull bool) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	if !s.NoPush {
		if pushed, err := s.Push(ctx); pushed || err != nil {
			return err // a push pulls too
		}
	}
	if !pull {
		return nil
	}
	v, err := s.open(ctx)
	if err != nil {
		return err
	}
	defer v.Close()
	if _, err := v.Pull(ctx, memory.SyncOptions{}); !errors.Is(err, memory.ErrNoRemote) {
		return err
	}
	return nil
}

// Push pushes the syncer's vault, as the function [Push] does.
func (s *Syncer) Push(ctx context.Context) (bool, error) {
	place, err := s.guarded()
	if err != nil {
		return false, err
	}
	return Push(ctx, place)
}

// Push pushes the vault if it has unpushed commits, and reports whether it did.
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
