package flock_test

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/flock"
)

func TestOnlySharedLocksGoTogether(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	for modes, want := range map[[2]flock.Mode]error{
		{flock.Shared, flock.Shared}:       nil,
		{flock.Shared, flock.Exclusive}:    flock.ErrHeld,
		{flock.Exclusive, flock.Shared}:    flock.ErrHeld,
		{flock.Exclusive, flock.Exclusive}: flock.ErrHeld,
	} {
		first := expect.Must(flock.Try(path, modes[0]))
		second, err := flock.Try(path, modes[1])
		expect.Is(t, err, want)
		_, _ = first.Close(), second.Close()
	}
}

func TestAnAbandonedWaitDoesNotKeepTheLock(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	held := expect.Must(flock.Try(path, flock.Exclusive))
	ctx, cancel := context.WithCancel(t.Context())
	_, err := flock.Wait(ctx, path, flock.Exclusive, cancel)
	expect.Is(t, err, context.Canceled)
	expect.OK(t, held.Close())
	expect.OK(t, expect.Must(flock.Wait(t.Context(), path, flock.Exclusive, nil)).Close())
}

func TestHoldersThatDeleteTheFileStillTakeTurns(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	var inside atomic.Int64
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			for range 100 {
				lock := expect.Must(flock.Wait(t.Context(), path, flock.Exclusive, nil))
				others := inside.Add(1) - 1
				runtime.Gosched()
				inside.Add(-1)
				if err := os.Remove(path); err != nil || others > 0 {
					t.Errorf("the lock had %d other holders; removing it: %v", others, err)
				}
				_ = lock.Close()
			}
		})
	}
	all.Wait()
}
