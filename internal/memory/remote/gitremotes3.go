package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/objstore"
	"github.com/sandbox/sandbox/internal/safefs"
)

// These names and the lock's lifetime are set by git-remote-s3.
const (
	headKey  = "HEAD"
	lockName = "LOCK#.lock"
	lockTTL  = 60 * time.Second
)

// refSnapshot is a remote in the GitRemoteS3 format: the branch that HEAD names
// is one bundle of its whole history, named for its commit.
type refSnapshot struct {
	remote  *Remote
	ref     string
	hasHead bool
	heads   []git.ID
	marked  bool // it has a manifest, so releases without forget refuse it
}

func (r *Remote) readRef(ctx context.Context) (*refSnapshot, error) {
	s := &refSnapshot{remote: r, ref: git.MainBranch}
	data, _, err := r.Store.Read(ctx, headKey)
	if err != nil && !errors.Is(err, objstore.ErrNotFound) {
		return nil, err
	}
	if s.hasHead = err == nil; s.hasHead {
		s.ref = strings.TrimSpace(string(data))
	}
	if !strings.HasPrefix(s.ref, "refs/heads/") || !safefs.ValidPath(s.ref) || strings.ContainsAny(s.ref, " \n") {
		err := fmt.Errorf("%s holds something else, such as a bare git repository", r.Location)
		return nil, hint.With(err, "give the memory a prefix or directory of its own")
	}
	s.heads, _, err = s.list(ctx)
	return s, err
}

func (s *refSnapshot) started() bool { return s.hasHead || len(s.heads) > 0 }

func (s *refSnapshot) key(head git.ID) string { return s.ref + "/" + head.String() + ".bundle" }

func (s *refSnapshot) list(ctx context.Context) (heads []git.ID, objects []objstore.Object, err error) {
	objects, err = s.remote.Store.List(ctx, s.ref+"/")
	for _, o := range objects {
		if id, err := git.ParseID(strings.TrimSuffix(path.Base(o.Key), ".bundle")); err == nil && o.Key == s.key(id) {
			heads = append(heads, id)
		}
	}
	return heads, objects, err
}

func (s *refSnapshot) Format() Format   { return GitRemoteS3 }
func (s *refSnapshot) Sealing() Sealing { return Sealing{} }
func (s *refSnapshot) Heads() []git.ID  { return s.heads }

func (s *refSnapshot) Fetch(ctx context.Context, batch *git.Batch) error {
	for _, head := range s.heads {
		if batch.Has(head) {
			continue
		}
		asIs := func(r io.Reader) (io.Reader, error) { return r, nil }
		if err := s.remote.receive(ctx, batch, s.key(head), head, asIs); errors.Is(err, objstore.ErrNotFound) {
			return ErrMoved
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *refSnapshot) Push(ctx context.Context, repo *git.Repo, update Update) (int64, error) {
	if err := s.remote.awaitProbe(); err != nil {
		return 0, err
	}
	if len(update.Forgotten) > 0 && !s.marked {
		if err := s.remote.writeManifest(ctx, manifest{Format: manifestFormat, Version: manifestVersion, Layout: GitRemoteS3}, objstore.Any); err != nil {
			return 0, err
		}
	}
	tip := update.Tip
	if s.hasHead && slices.Equal(s.heads, []git.ID{tip}) && !update.Whole {
		return 0, s.clearOwnLock(ctx)
	}
	f, err := s.remote.bundle(ctx, repo, s.ref, tip, git.ID{})
	if err != nil {
		return 0, err
	}
	defer f.Close()
	ctx, unlock, err := s.lock(ctx)
	if err != nil {
		return 0, err
	}
	defer unlock()
	if heads, _, err := s.list(ctx); err != nil || !slices.Equal(heads, s.heads) {
		return 0, cmp.Or(err, ErrMoved)
	}
	if !s.hasHead {
		if err := s.remote.Store.Put(ctx, headKey, strings.NewReader(s.ref), objstore.Any); err != nil {
			return 0, err
		}
	}
	if err := s.remote.Store.Put(ctx, s.key(tip), f, objstore.Any); err != nil {
		return 0, err
	}
	_, objects, err := s.list(ctx)
	if err != nil {
		return 0, err
	}
	if !slices.ContainsFunc(objects, func(o objstore.Object) bool { return o.Key == s.key(tip) && o.Size == f.Size() }) {
		return 0, s.remote.errNotStored(s.key(tip))
	}
	for _, o := range objects {
		replaced := slices.ContainsFunc(s.heads, func(old git.ID) bool { return old != tip && o.Key == s.key(old) })
		if unfinished := path.Dir(o.Key) == s.ref && strings.Contains(path.Base(o.Key), ".bundle."); replaced || unfinished {
			if err := s.remote.Store.Delete(ctx, o.Key); err != nil {
				return 0, err
			}
		}
	}
	return f.Size(), nil
}

func (s *refSnapshot) lockKey() string { return s.ref + "/" + lockName }

// clearOwnLock finishes a push of ours that died just before its last step.
func (s *refSnapshot) clearOwnLock(ctx context.Context) error {
	holder, _, err := s.remote.Store.Read(ctx, s.lockKey())
	if err == nil && string(holder) == s.remote.Pusher {
		return s.remote.Store.Delete(ctx, s.lockKey())
	}
	if errors.Is(err, objstore.ErrNotFound) {
		return nil
	}
	return err
}

// lock waits for the branch's lock, and renews it until unlock so that a long
// upload does not look stale. The returned context ends if the lock is lost.
func (s *refSnapshot) lock(ctx context.Context) (_ context.Context, unlock func(), err error) {
	const pause, maxPauses = 200 * time.Millisecond, 1500
	_, err = backoff.Retry(ctx, func() (any, error) {
		if err := s.takeLock(ctx); !errors.Is(err, objstore.ErrChanged) {
			return nil, backoff.Permanent(err)
		}
		busy := fmt.Errorf("another push holds %s/%s", s.remote.Location, s.lockKey())
		return nil, hint.With(busy, "push again when it has ended; nothing is lost")
	}, backoff.WithBackOff(backoff.NewConstantBackOff(pause)), backoff.WithMaxTries(maxPauses+1), backoff.WithMaxElapsedTime(0), Notify(s.remote.Waiting))
	if err != nil {
		return nil, nil, err
	}
	held, release := context.WithCancelCause(ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for held.Err() == nil {
			select {
			case <-time.After(lockTTL / 3):
				if err := s.takeLock(ctx); errors.Is(err, objstore.ErrChanged) {
					release(ErrMoved)
				}
			case <-held.Done():
			}
		}
	})
	return held, func() {
		release(nil)
		renewer.Wait()
		// Unlock even after an interrupt. If that fails, the lock expires.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_ = s.clearOwnLock(ctx)
	}, nil
}

// takeLock writes the lock if it is free, ours or stale, or fails with ErrChanged.
func (s *refSnapshot) takeLock(ctx context.Context) error {
	holder, version, err := s.remote.Store.Read(ctx, s.lockKey())
	if err != nil && !errors.Is(err, objstore.ErrNotFound) {
		return err
	}
	if err == nil && string(holder) != s.remote.Pusher {
		_, objects, err := s.list(ctx)
		if err != nil || !slices.ContainsFunc(objects, func(o objstore.Object) bool { return o.Key == s.lockKey() && o.Age > lockTTL }) {
			return cmp.Or(err, objstore.ErrChanged)
		}
	}
	return s.remote.Store.Put(ctx, s.lockKey(), strings.NewReader(s.remote.Pusher), version)
}
