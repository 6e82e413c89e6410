package sparse

import (
	"bytes"
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// WriteNonZero writes a run that Compare has found, but for its blocks of zeros.
func WriteNonZero(f *os.File, offset int64, data []byte) error {
	return differing(offset, data, zeros[:], writeTo(f))
}

func writeTo(f *os.File) Visit {
	return func(offset int64, data []byte) error {
		_, err := f.WriteAt(data, offset)
		return err
	}
}

// CopyExtents copies these extents of from into holes of to.
func CopyExtents(ctx context.Context, to, from *os.File, extents []Extent) error {
	return runsWithin(ctx, from, extents, writeTo(to))
}

// Mirror is a copy of a file that is still being written.
type Mirror struct{ from, to *os.File }

// NewMirror makes a new file at to, as long as from and all zeros.
func NewMirror(from, to string) (_ *Mirror, err error) {
	m := &Mirror{}
	if m.from, err = os.Open(from); err != nil {
		return nil, err
	}
	info, err := m.from.Stat()
	if err == nil {
		m.to, err = os.OpenFile(to, os.O_RDWR|os.O_CREATE|os.O_EXCL, info.Mode())
	}
	if err == nil {
		err = m.to.Truncate(info.Size())
	}
	if err != nil {
		_ = m.Close()
		return nil, err
	}
	return m, nil
}

// Update makes these extents as they are in the original, and writes only what differs.
func (m *Mirror) Update(ctx context.Context, extents ...Extent) error {
	had, err := Data(m.to, extents...)
	if err != nil {
		return err
	}
	has, err := Data(m.from, extents...)
	if err != nil {
		return err
	}
	err = Compare(ctx, m.to, m.from, had, func(offset int64, data []byte) error {
		if bytes.Equal(data, zeros[:len(data)]) && punch(m.to, Extent{offset, int64(len(data))}) == nil {
			return nil
		}
		return writeTo(m.to)(offset, data)
	})
	if err != nil {
		return err
	}
	return CopyExtents(ctx, m.to, m.from, Without(has, had))
}

// Sync flushes the copy.
func (m *Mirror) Sync() error { return m.to.Sync() }

// Close leaves the copy as it is.
func (m *Mirror) Close() error { return errors.Join(m.from.Close(), m.to.Close()) }

func punch(f *os.File, e Extent) error {
	return os.NewSyscallError("punch holes", unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, e.Offset, e.Length))
}

// Punch frees the blocks of the file at path that hold only zeros.
func Punch(path string) error {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	var kept int64
	punchUpTo := func(offset int64, data []byte) (err error) {
		if offset > kept {
			err = punch(f, Extent{kept, offset - kept})
		}
		kept = offset + int64(len(data))
		return err
	}
	if err = runs(f, punchUpTo); err == nil {
		err = punchUpTo(info.Size(), nil)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		return nil // the file only takes more room
	}
	return err
}
