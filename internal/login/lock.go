package login

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/flock"
)

// A locker waits for the lock at path, as a harness would.
type locker func(ctx context.Context, path string) (unlock func(), _ error)

func lockByFlock(ctx context.Context, path string) (func(), error) {
	f, err := flock.Wait(ctx, path, flock.Exclusive, nil)
	return func() { _ = f.Close() }, err
}

// staleAfter is the age at which Claude Code takes a lock for that of a process that has died.
const staleAfter = time.Minute

// lockByFolder holds a lock that is a folder, whose time shows that its holder is alive.
func lockByFolder(ctx context.Context, path string) (func(), error) {
	for {
		err := os.Mkdir(path, 0o700)
		if err == nil {
			break
		}
		if !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		removeIfStale(ctx, path)
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(100 * time.Millisecond):
		}
	}
	released := make(chan struct{})
	var toucher sync.WaitGroup
	toucher.Go(func() {
		for {
			select {
			case <-released:
				return
			case now := <-time.After(2 * time.Second):
				_ = os.Chtimes(path, now, now)
			}
		}
	})
	return func() {
		close(released)
		toucher.Wait()
		_ = syscall.Rmdir(path)
	}, nil
}

// removeIfStale locks the folder first, so that of two sandboxes the second does not remove the first one's new lock.
func removeIfStale(ctx context.Context, path string) {
	f, err := os.Open(path)
	if err != nil {
		return
	}
	defer f.Close()
	_ = flock.WaitFile(ctx, f, flock.Exclusive) // NFS cannot lock a folder
	if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) > staleAfter && ctx.Err() == nil {
		_ = syscall.Rmdir(path)
	}
}
