package machine

import (
	"context"
	"errors"
	"os"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/sparse"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	// pausedCopy is how much of a disk is copied with the guest paused, which is quicker than watching it.
	pausedCopy = 16 << 20
	// catchUps bounds the rounds with a guest that writes as fast as we copy.
	catchUps = 5
)

// FreezeWithCopy is Freeze, and makes the file to a copy of the guest's disk at that
// moment. The copy is left for the caller to flush. A large one is made while the guest
// runs, which then waits only for what it has just written. After a failure, call Thaw.
func (m *Machine) FreezeWithCopy(ctx context.Context, disk, to string) (isClone bool, _ error) {
	info, err := os.Stat(disk)
	if err != nil {
		return false, err
	}
	if isClone = sparse.Clone(disk, to) == nil; isClone {
		// That was only to find out.
		if err := errors.Join(os.Remove(to), m.Freeze(ctx)); err != nil {
			return false, err
		}
		return true, sparse.Clone(disk, to)
	}
	if err := durable.CheckRoom(disk, sparse.Allocated(info)); err != nil {
		return false, err
	}
	mirror, err := sparse.NewMirror(disk, to)
	if err != nil {
		return false, err
	}
	if sparse.Allocated(info) > pausedCopy {
		err = m.freezeBehind(ctx, mirror)
	} else if err = m.Freeze(ctx); err == nil {
		err = mirror.Update(ctx, sparse.Everything)
	}
	return false, errors.Join(err, mirror.Close())
}

func (m *Machine) freezeBehind(ctx context.Context, mirror *sparse.Mirror) error {
	watch := wire.WatchWrites(ctx, m.Open)
	defer watch.Close()
	// Without an answer, any block may have changed. A guest that lies spoils only its own copy.
	written := func(ctx context.Context) []sparse.Extent {
		ctx, cancel := context.WithTimeout(ctx, flushTimeout)
		defer cancel()
		chunks, isKnown := watch.Next(ctx)
		if !isKnown {
			return []sparse.Extent{sparse.Everything}
		}
		var extents []sparse.Extent
		for _, chunk := range chunks {
			extents = append(extents, sparse.Extent{Offset: int64(chunk) * wire.DiskChunk, Length: wire.DiskChunk})
		}
		return sparse.Union(extents)
	}
	written(ctx) // once it has answered, the guest is watching
	behind := []sparse.Extent{sparse.Everything}
	for range catchUps {
		// Flushed now, the copy does not hold up the guest's own flush.
		if err := errors.Join(mirror.Update(ctx, behind...), mirror.Sync()); err != nil {
			return err
		}
		if behind = written(ctx); sparse.Total(behind) <= pausedCopy || watch.HasEnded() {
			break
		}
	}
	err := m.freeze(ctx, func(ctx context.Context) { behind = sparse.Union(append(behind, written(ctx)...)) })
	if err != nil {
		return err
	}
	return mirror.Update(ctx, behind...)
}
