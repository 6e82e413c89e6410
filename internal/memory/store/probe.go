package store

import (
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

// Probe checks that s honours conditions: right ones, wrong ones, and the same
// one from several writers at once. On a store that ignores them, or that checks
// one before it writes, two pushes would overwrite each other.
func Probe(ctx context.Context, s Store) error {
	p := probe{s, "probe-" + rand.Text()}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_ = s.Delete(ctx, p.key) // one that stays behind is harmless
	}()
	if err := p.checkInTurn(ctx); err != nil {
		return err
	}
	// The first race also opens the connections that let the second start as one.
	_, version, err := s.Read(ctx, p.key)
	if err != nil {
		return err
	}
	if err := p.race(ctx, version); err != nil {
		return err
	}
	if err := s.Delete(ctx, p.key); err != nil {
		return err
	}
	return p.race(ctx, Absent)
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

func (p probe) checkInTurn(ctx context.Context) error {
	// What is read back decides, since the answer to a write can be lost.
	version, stale := Absent, Absent
	for range 2 {
		if _, err := p.put(ctx, version); err != nil {
			return err
		}
		_, now, err := p.Read(ctx, p.key)
		if errors.Is(err, ErrNotFound) || err == nil && now == version {
			return errNoConditions("refuses correct")
		} else if err != nil {
			return err
		}
		version, stale = now, version
	}
	for _, wrong := range []Version{Absent, stale} {
		if taken, err := p.put(ctx, wrong); err != nil {
			return err
		} else if taken {
			return errNoConditions("ignores")
		}
	}
	return nil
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
