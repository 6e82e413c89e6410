package remote

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cenkalti/backoff/v5"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/objstore"
)

// kept returns how many existing bundles the next push keeps. This implements
// compaction: when there are too many, the new bundle also replaces the small ones at
// the end. A bundle is sent again only once those after it add up to half its size.
func (m manifest) kept() int {
	keep, small := len(m.Bundles), int64(0)
	if keep < maxBundles {
		return keep
	}
	for keep > 0 && (keep > maxBundles/2 || 2*small >= m.Bundles[keep-1].Size) {
		keep--
		small += m.Bundles[keep].Size
	}
	return keep
}

// successor returns the manifest for an update, without the bundle that it adds.
func (m manifest) successor(update Update) manifest {
	next := manifest{Format: manifestFormat, Version: plainVersion, Series: cmp.Or(m.Series, randomID()), Generation: m.Generation + 1,
		Erased: m.Erased, Forgotten: update.Forgotten, Sealing: update.Sealing}
	switch {
	case update.Erase, !slices.Equal(m.Forgotten, next.Forgotten), !slices.Equal(m.Recipients, next.Recipients), m.Token != next.Token:
		next.Erased = next.Generation
	case !update.Whole:
		next.Bundles = slices.Clone(m.Bundles[:m.kept()])
	}
	if next.Erased > 0 {
		next.Version = manifestVersion
	}
	return next
}

func randomID() string { return strings.ToLower(rand.Text()[:12]) }

func (s *manifestSnapshot) Push(ctx context.Context, repo *git.Repo, update Update) (int64, error) {
	next := s.successor(update)
	if slices.Contains(s.Heads(), update.Tip) && !update.Whole && next.Erased == s.Erased {
		stored, err := s.verify(ctx, s.manifest)
		if err != nil {
			return 0, err
		}
		return 0, s.sweep(ctx, s.manifest, stored)
	}
	added, err := s.upload(ctx, repo, next, update.Tip)
	if err != nil {
		return 0, err
	}
	next.Bundles = append(next.Bundles, added)
	stored, err := s.verify(ctx, next)
	mayLand := false
	if err = cmp.Or(s.remote.awaitProbe(), err); err == nil {
		mayLand, err = s.swap(ctx, next, added.Key)
	}
	if err != nil {
		if !mayLand {
			_ = s.remote.Store.Delete(ctx, added.Key) // on failure, a later sweep deletes it
		}
		return 0, err
	}
	return added.Size, s.sweep(ctx, next, stored)
}

func (s *manifestSnapshot) upload(ctx context.Context, repo *git.Repo, next manifest, tip git.ID) (bundleRef, error) {
	var since git.ID
	if n := len(next.Bundles); n > 0 {
		since = next.Bundles[n-1].head()
	}
	bundle, err := s.remote.bundle(ctx, repo, git.MainBranch, tip, since)
	if err != nil {
		return bundleRef{}, err
	}
	defer bundle.Close()
	key, body := fmt.Sprintf("%s%s-%010d-%s.bundle", bundleDir, next.Series, next.Generation, randomID()), bundle.SectionReader
	if next.IsSet() {
		f, err := repo.Scratch()
		if err != nil {
			return bundleRef{}, err
		}
		defer f.Close()
		err = next.Recipients.Encrypt(f, bundle)
		size, sizeErr := f.Seek(0, io.SeekCurrent)
		if err := cmp.Or(err, sizeErr); err != nil {
			return bundleRef{}, err
		}
		key, body = key+".age", io.NewSectionReader(f, 0, size)
	}
	sum := sha256.New()
	var group errgroup.Group
	group.Go(func() error {
		_, err := io.Copy(sum, io.NewSectionReader(body, 0, body.Size()))
		return err
	})
	if err := errors.Join(s.remote.Store.Put(ctx, key, body, objstore.Any), group.Wait()); errors.Is(err, os.ErrNotExist) {
		return bundleRef{}, s.unlessMoved(ctx, key, err) // in a directory, a concurrent push may have swept the upload
	} else if err != nil {
		return bundleRef{}, err
	}
	return bundleRef{key, tip.String(), body.Size(), hex.EncodeToString(sum.Sum(nil))}, nil
}

// verify checks that the store holds every bundle of m, and returns all stored bundles.
func (s *manifestSnapshot) verify(ctx context.Context, m manifest) ([]objstore.Object, error) {
	stored, err := s.remote.Store.List(ctx, bundleDir)
	if err != nil {
		return nil, err
	}
	for _, l := range m.Bundles {
		switch {
		case slices.ContainsFunc(stored, func(o objstore.Object) bool { return o.Key == l.Key && o.Size == l.Size }):
		case s.uses(l.Key):
			return nil, s.explainMissing(ctx, l.Key)
		default:
			return nil, s.unlessMoved(ctx, l.Key, s.remote.errNotStored(l.Key))
		}
	}
	return stored, nil
}

// swap replaces the manifest. The response to a successful write can be lost, so
// only reading the manifest back decides the result. After an error, mayLand says
// that one of our writes could still take effect.
func (s *manifestSnapshot) swap(ctx context.Context, next manifest, added string) (mayLand bool, err error) {
	pauses := &backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, MaxInterval: time.Second, Multiplier: 2}
	return backoff.Retry(ctx, func() (bool, error) {
		err := s.remote.writeManifest(ctx, next, s.version)
		mayLand = mayLand || !objstore.IsRejected(err)
		switch err = s.unlessMoved(ctx, added, cmp.Or(err, s.remote.errNotStored(manifestKey))); {
		case errors.Is(err, ErrMoved):
			return false, backoff.Permanent(err)
		case !errors.Is(err, objstore.ErrChanged):
			return mayLand, backoff.Permanent(err)
		}
		// Another write was in progress, and it has also failed or is not visible yet.
		stuck := fmt.Errorf("%s %w %s, though nobody has changed it", s.remote.Location, ErrStuck, manifestKey)
		return mayLand, hint.With(stuck, "push again, which checks the store's conditional writes first")
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(5), Notify(s.remote.Waiting))
}

// unlessMoved reads the manifest again, and returns nil if it now uses key,
// ErrMoved if another push has replaced it, and otherwise err.
func (s *manifestSnapshot) unlessMoved(ctx context.Context, key string, err error) error {
	now, readErr := s.remote.readManifest(ctx)
	switch {
	case readErr != nil:
		return readErr
	case now.uses(key):
		return nil
	case now.Series != s.Series || now.Generation != s.Generation || now.Layout != s.Layout:
		return ErrMoved
	default:
		s.version = now.version // copying the object in place can change its version alone
		return err
	}
}

// generationOf returns the generation of the push that made a bundle of m's series.
func (m manifest) generationOf(key string) (generation int64, ours bool) {
	rest, ours := strings.CutPrefix(key, bundleDir+m.Series+"-")
	number, _, _ := strings.Cut(rest, "-")
	generation, err := strconv.ParseInt(number, 10, 64)
	return generation, ours && err == nil
}

// sweep deletes the bundles that no manifest after s can use. Bundles that this push
// compacts stay until the next compaction, since readers may still be fetching them.
// A bundle of a later generation may belong to a push in flight, and stays.
func (s *manifestSnapshot) sweep(ctx context.Context, current manifest, stored []objstore.Object) error {
	compacted := current.Generation > s.Generation && len(current.Bundles) <= len(s.Bundles)
	won := map[int64]bool{}
	for _, l := range current.Bundles {
		generation, _ := current.generationOf(l.Key)
		won[generation] = true
	}
	var group errgroup.Group
	group.SetLimit(8)
	for _, o := range stored {
		switch generation, ours := current.generationOf(o.Key); {
		case current.uses(o.Key):
		case current.Erased > 0 && (!ours || generation <= current.Erased):
			group.Go(func() error {
				if err := s.remote.Store.Delete(ctx, o.Key); err != nil {
					return fmt.Errorf("%s is yet to be erased: %w", o.Key, err)
				}
				return nil
			})
		case ours && (won[generation] || compacted && generation <= s.Generation && !s.uses(o.Key)):
			group.Go(func() error {
				_ = s.remote.Store.Delete(ctx, o.Key) // what stays only takes space, until the next sweep
				return nil
			})
		}
	}
	return group.Wait()
}
