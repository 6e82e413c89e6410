package objstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandbox/sandbox/internal/hint"
)

// Probe checks that s implements conditional writes. It tries correct conditions, wrong
// ones, and the same condition from several writers at once. On a store that ignores
// them, or does not check and write atomically, two pushes would overwrite each other.
func Probe(ctx context.Context, s Store) error {
	var group errgroup.Group
	withScratch := func(check func(probe) error) {
		group.Go(func() error {
			p := probe{s, "probe-" + rand.Text()}
			defer func() {
				ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
				defer cancel()
				_ = s.Delete(ctx, p.key) // one that stays behind is harmless
			}()
			return check(p)
		})
	}
	// The first race also opens the connections, so the second race's writers start together.
	var creating error
	withScratch(func(p probe) error {
		creating = p.race(ctx, Absent)
		return nil
	})
	withScratch(func(p probe) error {
		version, err := p.checkSequential(ctx)
		if err != nil {
			return err
		}
		return p.race(ctx, version)
	})
	err := group.Wait()
	return cmp.Or(err, creating) // ignored conditions fail the race too, so report them first
}

type probe struct {
	Store
	key string
}

// put writes new content, and reports whether the store took it.
func (p probe) put(ctx context.Context, was Version) (taken bool, err error) {
	if err = p.Put(ctx, p.key, strings.NewReader(rand.Text()), was); errors.Is(err, ErrChanged) {
		return false, nil
	}
	return err == nil, err
}

// checkSequential tries conditions one at a time, and returns the object's final version.
func (p probe) checkSequential(ctx context.Context) (Version, error) {
	// Trust the read, since the response to a write can be lost.
	version, stale := Absent, Absent
	for range 2 {
		if _, err := p.put(ctx, version); err != nil {
			return Absent, err
		}
		_, now, err := p.Read(ctx, p.key)
		if errors.Is(err, ErrNotFound) || err == nil && now == version {
			return Absent, errNoConditions("refuses correct")
		} else if err != nil {
			return Absent, err
		}
		version, stale = now, version
	}
	for _, wrong := range []Version{Absent, stale} {
		if taken, err := p.put(ctx, wrong); err != nil {
			return Absent, err
		} else if taken {
			return Absent, errNoConditions("ignores")
		}
	}
	return version, nil
}

func (p probe) race(ctx context.Context, was Version) error {
	const writers = 6
	var winners atomic.Int32
	var group errgroup.Group
	for range writers {
		group.Go(func() error {
			taken, err := p.put(ctx, was)
			if taken {
				winners.Add(1)
			}
			return err
		})
	}
	switch err := group.Wait(); {
	case winners.Load() > 1:
		return errNoConditions("has no atomic")
	case winners.Load() == 1 && errors.Is(err, ErrUnreachable): // a store may throttle the losers
		return nil
	default:
		return err
	}
}

func errNoConditions(does string) error {
	err := fmt.Errorf("the store %s conditional writes, so pushes could overwrite each other", does)
	return hint.With(err, "use one that has them, such as AWS S3, Cloudflare R2, MinIO or a directory")
}
