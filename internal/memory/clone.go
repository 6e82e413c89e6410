package memory

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
)

// ErrEmptyRemote reports that there is nothing to clone.
var ErrEmptyRemote = errors.New("holds no memory")

// Pull is [Vault.Pull], except that it clones if the place is an empty or missing
// folder. A failed clone leaves the folder as it was.
func Pull(ctx context.Context, place Place, options SyncOptions) (Synced, error) {
	fetch := clone
	if IsVault(place.Dir) || options.URL == "" && place.Remote == "" {
		fetch = pull
	}
	result, err := fetch(ctx, place, options)
	if err != nil {
		return result, err
	}
	return result, hideFromProject(place.Dir) // every time, as a clone may have been killed before it
}

func pull(ctx context.Context, place Place, options SyncOptions) (Synced, error) {
	v, err := Open(ctx, place)
	if err != nil {
		return Synced{}, err
	}
	defer v.Close()
	return v.Pull(ctx, options)
}

func clone(ctx context.Context, place Place, options SyncOptions) (Synced, error) {
	var made string // the outermost new directory, which a failure must remove
	for path := ownFile(place.Dir, ""); !exists(path); path = filepath.Dir(path) {
		made = path
	}
	if !isBlank(place.Dir) && !IsVault(place.Dir) { // another clone may just have begun
		return Synced{}, hint.With(fmt.Errorf("%s is neither empty nor a vault", place.Dir), "adopt what is there with `sandbox memory init`, then pull")
	}
	if err := makeRepo(place); err != nil {
		return Synced{}, err
	}
	if err := updateState(ctx, place.Dir, func(*state) {}); err != nil {
		return Synced{}, err
	}
	result, err := pull(ctx, place, options)
	if err == nil && result.Empty {
		err = hint.With(fmt.Errorf("%s %w", result.Remote, ErrEmptyRemote), "check the URL, or start one with `sandbox memory init --remote URL`")
	}
	if err != nil {
		removeFailedClone(place.Dir, made)
		return Synced{}, err
	}
	result.Cloned = true
	return result, nil
}

// isBlank reports whether dir is empty, or holds only a repository without branches.
func isBlank(dir string) bool {
	entries, err := os.ReadDir(dir)
	if len(entries) == 1 && entries[0].Name() == ".git" {
		refs, _ := os.ReadDir(filepath.Join(dir, ".git/refs/heads"))
		return entries[0].IsDir() && len(refs) == 0 && !exists(filepath.Join(dir, ".git/packed-refs"))
	}
	return len(entries) == 0 && (err == nil || errors.Is(err, fs.ErrNotExist))
}

// removeFailedClone cleans up after a clone that fetched nothing, unless another is running in dir.
func removeFailedClone(dir, made string) {
	lock, err := flock.Try(ownFile(dir, "sync.lock"), flock.Exclusive)
	if err != nil {
		return
	}
	defer lock.Close()
	if !isBlank(dir) {
		return
	}
	if made == "" || !spec.Within(filepath.Join(dir, ".git"), made) {
		_ = os.RemoveAll(ownFile(dir, ""))
		return
	}
	_ = os.RemoveAll(filepath.Join(dir, ".git"))
	for spec.Within(dir, made) && os.Remove(dir) == nil {
		dir = filepath.Dir(dir)
	}
}
