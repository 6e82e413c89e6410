package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/sparse"
)

// Removal is something that was deleted.
type Removal struct {
	What string `json:"what"`
	// Freed leaves out the files that a sandbox still links to.
	Freed int64 `json:"freed_bytes"`
}

const whyExclusive = "Waiting for other commands to finish with the cache"

// Remove deletes an artifact from the cache. Pinned copies remain.
func (s Store) Remove(ctx context.Context, name string) (Removal, error) {
	lock, err := s.lock(ctx, "lock", flock.Exclusive, whyExclusive)
	if err != nil {
		return Removal{}, err
	}
	defer lock.Close()
	if names, _ := s.Names(); !slices.Contains(names, name) {
		return Removal{}, fs.ErrNotExist
	}
	tree, err := os.Readlink(s.path("refs", name))
	if err != nil {
		return Removal{}, err
	}
	if err := os.Remove(s.path("refs", name)); err != nil {
		return Removal{}, err
	}
	return RemoveTree(name, s.path("trees", filepath.Base(tree)))
}

// Drop deletes a volatile artifact at once, if it is there.
func (s Store) Drop(name string) {
	if tree, err := os.Readlink(s.path("refs", name)); err == nil && os.Remove(s.path("refs", name)) == nil {
		_ = os.RemoveAll(s.path("trees", filepath.Base(tree)))
	}
}

// Prune deletes downloads, unfinished builds, artifacts that were replaced or that stale selects,
// and the copies made by Pin that nothing links to.
func (s Store) Prune(ctx context.Context, copies string, stale func(Artifact) bool) ([]Removal, error) {
	lock, err := s.lock(ctx, "lock", flock.Exclusive, whyExclusive)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	names, err := s.Names()
	if err != nil {
		return nil, err
	}
	current := map[string]bool{}
	for _, name := range names {
		if a, err := s.Current(name); err == nil && stale(a) {
			_ = os.Remove(s.path("refs", name))
		}
		tree, _ := os.Readlink(s.path("refs", name))
		current[filepath.Base(tree)] = true
	}
	removals := []Removal{}
	remove := func(what, dir string) {
		removal, removeErr := RemoveTree(what, dir)
		if err = errors.Join(err, removeErr); removal.Freed > 0 {
			removals = append(removals, removal)
		}
	}
	remove("downloads", s.Downloads())
	remove("unfinished builds", s.path("building"))
	for _, dir := range subdirs(s.path("trees")) {
		if !current[filepath.Base(dir)] {
			remove("an old "+nameOf(dir), dir)
		}
	}
	for _, dir := range subdirs(copies) {
		if info, err := os.Stat(filepath.Join(dir, manifestName)); err != nil || links(info) == 1 {
			remove("an unused copy of "+nameOf(dir), dir)
		}
	}
	return removals, err
}

func subdirs(parent string) (dirs []string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		dirs = append(dirs, filepath.Join(parent, entry.Name()))
	}
	return dirs
}

func nameOf(dir string) string {
	if a, err := Load(dir); err == nil {
		return a.Name
	}
	return "artifact"
}

// IsPinned reports whether a sandbox on the cache's own filesystem links to a.
func (a Artifact) IsPinned() bool {
	info, err := os.Stat(a.Path(manifestName))
	return err == nil && links(info) > 1
}

func links(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Nlink) }

// RemoveTree is os.RemoveAll that counts the space it frees.
func RemoveTree(what, dir string) (Removal, error) {
	removal := Removal{What: what}
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil && links(info) == 1 {
				removal.Freed += sparse.Allocated(info)
			}
		}
		return nil
	})
	return removal, os.RemoveAll(dir)
}
