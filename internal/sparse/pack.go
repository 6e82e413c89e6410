package sparse

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// In a packed file, each run of bytes follows its Extent. The last extent is empty,
// and its Offset is the file's size.

// Pack writes f without its zeros, in a form that is safe to hash, back up and copy.
func Pack(w io.Writer, f *os.File) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return PackRuns(w, info.Size(), func(pack Visit) error { return runs(f, pack) })
}

// PackRuns writes a packed file of the runs that each gives to pack.
func PackRuns(w io.Writer, size int64, each func(pack Visit) error) error {
	pack := func(offset int64, data []byte) error {
		if err := binary.Write(w, binary.BigEndian, Extent{offset, int64(len(data))}); err != nil {
			return err
		}
		_, err := w.Write(data)
		return err
	}
	if err := each(pack); err != nil {
		return err
	}
	return pack(size, nil)
}

// Unpack fills the empty file f from what Pack wrote.
func Unpack(f *os.File, r io.Reader) error {
	size, err := unpackRuns(f, r)
	if err != nil {
		return err
	}
	return f.Truncate(size)
}

// Revert makes f what Unpack would, whatever it holds, and writes only what differs.
func Revert(f *os.File, r io.Reader) error {
	reverter := &reverter{file: f}
	size, err := unpackRuns(reverter, r)
	if err != nil {
		return err
	}
	return errors.Join(f.Truncate(size), reverter.clearUpTo(size))
}

// reverter takes the runs of a packed file in order.
type reverter struct {
	file *os.File
	// done is the offset up to which the file is right.
	done int64
	old  []byte
}

func (r *reverter) WriteAt(data []byte, offset int64) (int, error) {
	if err := r.clearUpTo(offset); err != nil {
		return 0, err
	}
	r.old, r.done = slices.Grow(r.old[:0], len(data))[:len(data)], offset+int64(len(data))
	if _, err := r.file.ReadAt(r.old, offset); err == nil && bytes.Equal(r.old, data) {
		return len(data), nil
	}
	return r.file.WriteAt(data, offset)
}

func (r *reverter) clearUpTo(offset int64) error {
	if offset <= r.done {
		return nil
	}
	return punch(r.file, Extent{r.done, offset - r.done})
}

// Apply writes the runs of the packed file at path over w.
func Apply(w io.WriterAt, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	_, err = unpackRuns(w, f)
	return errors.Join(err, f.Close())
}

func unpackRuns(w io.WriterAt, r io.Reader) (size int64, _ error) {
	r = bufio.NewReaderSize(r, chunkSize)
	buffer := make([]byte, 64<<10)
	for {
		var e Extent
		if err := binary.Read(r, binary.BigEndian, &e); err != nil {
			return 0, fmt.Errorf("read a packed file: %w", err)
		}
		if e.Length == 0 {
			return e.Offset, nil
		}
		if _, err := io.CopyBuffer(io.NewOffsetWriter(w, e.Offset), io.LimitReader(r, e.Length), buffer); err != nil {
			return 0, err
		}
	}
}
