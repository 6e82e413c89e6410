// Package store is the content-addressed cache of what can be pulled or built
// again. Any number of processes may share one.
//
//	trees/DIGEST/   an artifact, which appears whole by one rename
//	refs/NAME       a link to the current tree of that name
//	downloads/      files from the network, by hash
//	building/NAME/  work in progress, under locks/NAME
//	lock            shared by users of the cache, exclusive for removals
package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/sparse"
)

// Store is a cache directory.
type Store struct {
	Dir string
	// Waiting, if set, is called when another process makes this one wait.
	Waiting func(why string) (finish func())
}

// Recipe says how to get an artifact.
type Recipe struct {
	Name string
	// Revision changes whenever the artifacts of an older recipe must be rebuilt.
	Revision string
	// Volatile marks an artifact that is never pinned and that its users can do without. It is deleted
	// as soon as it is replaced.
	Volatile bool
	// Plan finds out what the artifact would be made of today.
	Plan func(context.Context) (Plan, error)
}

// Plan is a recipe that is ready to run.
type Plan struct {
	Source      string // equal sources make equivalent artifacts
	Description string
	// Build fills the directory out. It may use scratch as it likes.
	Build func(ctx context.Context, out, scratch string) error
}

func (s Store) path(elem ...string) string { return filepath.Join(s.Dir, filepath.Join(elem...)) }

// Downloads returns the directory for files from the network.
func (s Store) Downloads() string { return s.path("downloads") }

// Scratch returns a path for work in progress, which Prune deletes.
func (s Store) Scratch(name string) string { return s.path("building", name) }

// Hold keeps every artifact in place until the returned file is closed.
func (s Store) Hold(ctx context.Context) (*os.File, error) {
	return s.lock(ctx, "lock", flock.Shared, "Waiting for the cache to be pruned")
}

func (s Store) lock(ctx context.Context, name string, mode flock.Mode, why string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(s.path(name)), 0o700); err != nil {
		return nil, err
	}
	finish := func() {}
	defer func() { finish() }()
	return flock.Wait(ctx, s.path(name), mode, func() {
		if s.Waiting != nil {
			finish = s.Waiting(why)
		}
	})
}

// Current returns the artifact of that name, or an error that is fs.ErrNotExist.
func (s Store) Current(name string) (Artifact, error) {
	tree, err := os.Readlink(s.path("refs", name))
	if err != nil {
		return Artifact{}, err
	}
	return Load(s.path("refs", tree))
}

// Age returns how long ago the artifact of that name was made, or was found to be up to date. It is 0 if there is none.
func (s Store) Age(name string) time.Duration {
	ref, err := os.Lstat(s.path("refs", name))
	if err != nil {
		return 0
	}
	return time.Since(ref.ModTime())
}

// Names returns the names of the artifacts, in order.
func (s Store) Names() ([]string, error) {
	entries, err := os.ReadDir(s.path("refs"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// Ensure returns r's artifact, and makes it first if it is missing or damaged. If several
// processes ask at once, one does the work. The caller has a Hold.
func (s Store) Ensure(ctx context.Context, r Recipe) (Artifact, error) {
	if a, err := s.Current(r.Name); err == nil && a.Recipe == r.Revision {
		return a, nil
	}
	return s.make(ctx, r, false)
}

// Update is like Ensure, but also replaces an artifact whose sources have changed.
func (s Store) Update(ctx context.Context, r Recipe) (Artifact, error) { return s.make(ctx, r, true) }

func (s Store) make(ctx context.Context, r Recipe, update bool) (Artifact, error) {
	lock, err := s.lock(ctx, filepath.Join("locks", r.Name), flock.Exclusive, "Waiting for another command to get "+r.Name)
	if err != nil {
		return Artifact{}, err
	}
	defer lock.Close()
	old, err := s.Current(r.Name)
	if errors.Is(err, durable.ErrNewer) {
		return Artifact{}, err
	}
	usable := err == nil && old.Recipe == r.Revision
	if usable && !update {
		return old, nil
	}
	plan, err := r.Plan(ctx)
	if err != nil {
		return Artifact{}, err
	}
	if usable && old.Source == plan.Source && old.Verify() == nil {
		now := unix.NsecToTimeval(time.Now().UnixNano())
		return old, unix.Lutimes(s.path("refs", r.Name), []unix.Timeval{now, now}) // for Age
	}
	if r.Volatile {
		s.Drop(r.Name)
	}
	return s.build(ctx, r, plan)
}

func (s Store) build(ctx context.Context, r Recipe, plan Plan) (Artifact, error) {
	work := s.Scratch(r.Name)
	if err := os.RemoveAll(work); err != nil {
		return Artifact{}, err
	}
	defer os.RemoveAll(work)
	out, scratch, ref := filepath.Join(work, "out"), filepath.Join(work, "scratch"), filepath.Join(work, "ref")
	for _, dir := range []string{out, scratch, s.path("trees"), s.path("refs")} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return Artifact{}, err
		}
	}
	// Most recipes end in a disk or in saved RAM, and a refusal is best before the first download.
	if err := sparse.CheckHolesIn(s.Dir); errors.Is(err, sparse.ErrNoHoles) {
		return Artifact{}, err
	}
	if err := plan.Build(ctx, out, scratch); err != nil {
		return Artifact{}, err
	}
	a := Artifact{Dir: out, Name: r.Name, Recipe: r.Revision, Source: plan.Source, Description: plan.Description}
	if err := a.seal(); err != nil {
		return Artifact{}, err
	}
	a, err := publish(out, s.path("trees", a.Digest))
	if err != nil {
		return Artifact{}, err
	}
	if err := os.Symlink(filepath.Join("..", "trees", a.Digest), ref); err != nil {
		return Artifact{}, err
	}
	return a, durable.Rename(ref, s.path("refs", r.Name))
}
