// Package sparse handles files that are mostly holes, such as a 256 GiB disk
// with a few megabytes in it.
package sparse

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"os"
	"syscall"
)

const (
	blockSize = 4096
	chunkSize = 256 << 10
)

// Allocated returns the space that a file really takes.
func Allocated(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Blocks * 512 }

// Visit is given a run of bytes, which is valid until it returns.
type Visit func(offset int64, data []byte) error

// Zeros is a file that is one endless hole.
type Zeros struct{}

// ReadAt implements io.ReaderAt.
func (Zeros) ReadAt(p []byte, _ int64) (int, error) {
	clear(p)
	return len(p), nil
}

// Compare calls visit with each run of blocks, within the extents, where now differs from old.
func Compare(ctx context.Context, old, now io.ReaderAt, extents []Extent, visit Visit) error {
	buffer := make([]byte, chunkSize)
	return read(ctx, now, extents, func(offset int64, chunk []byte) error {
		if _, err := old.ReadAt(buffer[:len(chunk)], offset); err != nil {
			return err
		}
		return differing(offset, chunk, buffer, visit)
	})
}

// runs calls visit for each stretch of f that is not all zeros, in order.
func runs(f *os.File, visit Visit) error {
	return runsWithin(context.Background(), f, []Extent{Everything}, visit)
}

func runsWithin(ctx context.Context, f *os.File, extents []Extent, visit Visit) error {
	data, err := Data(f, extents...)
	if err != nil {
		return err
	}
	return read(ctx, f, data, func(offset int64, chunk []byte) error { return differing(offset, chunk, zeros[:], visit) })
}

// read calls visit with the extents of f, in pieces of up to chunkSize.
func read(ctx context.Context, f io.ReaderAt, extents []Extent, visit Visit) error {
	buffer := make([]byte, chunkSize)
	for _, e := range extents {
		for offset := e.Offset; offset < e.End(); offset += chunkSize {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			chunk := buffer[:min(chunkSize, e.End()-offset)]
			if _, err := f.ReadAt(chunk, offset); err != nil {
				return err
			}
			if err := visit(offset, chunk); err != nil {
				return err
			}
		}
	}
	return nil
}

var zeros [chunkSize]byte

// differing calls visit with each run of chunk's blocks that are not as in old, which is at least as long.
func differing(offset int64, chunk, old []byte, visit Visit) error {
	isSame := func(at int) bool {
		end := min(at+blockSize, len(chunk))
		return bytes.Equal(chunk[at:end], old[at:end])
	}
	for start := 0; start < len(chunk); start += blockSize {
		end := start
		for end < len(chunk) && !isSame(end) {
			end += blockSize
		}
		if end > start {
			if err := visit(offset+int64(start), chunk[start:min(end, len(chunk))]); err != nil {
				return err
			}
		}
		start = end
	}
	return nil
}
