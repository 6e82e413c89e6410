package guestram

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/sparse"
)

// Each VM that starts from a patch has its own copy of those pages, and each later
// save writes them again. So a patch may be leastPatchLimit, or a share of a large base.
const (
	leastPatchLimit = 48 << 20
	patchesPerBase  = 8
)

var errLargePatch = errors.New("too much has changed for a patch")

// Save writes the RAM of a paused VM into dir, and flushes nothing. Unless it fails first,
// it calls captured as soon as the VM may run again. It refuses to fill the disk.
func (r *RAM) Save(ctx context.Context, dir string, captured func()) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	own, err := r.Process.ownPages()
	if err != nil {
		return err
	}
	var inBase int64
	if info, err := r.base.Stat(); err == nil {
		inBase = sparse.Allocated(info)
	}
	if r.link != "" && os.Link(r.link, filepath.Join(dir, baseFile)) == nil {
		limit := max(leastPatchLimit, inBase/patchesPerBase)
		if err := r.savePatch(ctx, dir, own, limit); !errors.Is(err, errLargePatch) {
			if err == nil {
				captured()
			}
			return err
		}
		if err := errors.Join(os.Remove(filepath.Join(dir, baseFile)), os.Remove(filepath.Join(dir, patchFile))); err != nil {
			return err
		}
	}
	if err := durable.CheckRoom(dir, min(r.Size, sparse.Total(own)+inBase)); err != nil {
		return err
	}
	return r.saveWhole(ctx, filepath.Join(dir, WholeFile), own, captured)
}

// changes calls visit for each stretch of the own pages that differs from the base, in order.
func (r *RAM) changes(ctx context.Context, own []sparse.Extent, visit sparse.Visit) error {
	var base io.ReaderAt = sparse.Zeros{}
	if r.base != nil {
		base = r.base
	}
	return sparse.Compare(ctx, base, r.Process, own, visit)
}

func (r *RAM) savePatch(ctx context.Context, dir string, own []sparse.Extent, limit int64) error {
	if err := durable.CheckRoom(dir, min(limit, sparse.Total(own))); err != nil {
		return err
	}
	f, err := os.OpenFile(filepath.Join(dir, patchFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(f, 256<<10)
	err = sparse.PackRuns(buffered, r.Size, func(pack sparse.Visit) error {
		return r.changes(ctx, own, func(offset int64, data []byte) error {
			if limit -= int64(len(data)); limit < 0 {
				return errLargePatch
			}
			return pack(offset, data)
		})
	})
	return errors.Join(err, buffered.Flush(), f.Close())
}

// saveWhole writes what has changed, and then the rest from the base, for which the VM need not wait.
func (r *RAM) saveWhole(ctx context.Context, path string, own []sparse.Extent, captured func()) error {
	anonymous, err := r.Process.anonymous()
	if err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	// The guest has never used these, or has given them back.
	notFromBase := sparse.Without(sparse.Union(anonymous), own)
	err = r.changes(ctx, own, func(offset int64, data []byte) error {
		notFromBase = append(notFromBase, sparse.Extent{Offset: offset, Length: int64(len(data))})
		return sparse.WriteNonZero(f, offset, data)
	})
	if err == nil {
		if captured(); r.base != nil {
			err = sparse.CopyExtents(ctx, f, r.base, sparse.Without([]sparse.Extent{{Length: r.Size}}, sparse.Union(notFromBase)))
		}
	}
	if err = errors.Join(err, f.Truncate(r.Size), f.Close()); err != nil {
		return err
	}
	return r.setBase(path)
}
