package sparse

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// Clone makes a new file at to that shares the blocks of from, where the
// filesystem can do that.
func Clone(from, to string) error {
	return duplicate(from, to, func(source, target *os.File) error {
		return os.NewSyscallError("reflink", unix.IoctlFileClone(int(target.Fd()), int(source.Fd())))
	})
}

// Copy makes a new file at to with the blocks of from that are not zero.
func Copy(from, to string) error { return CopyAndHash(io.Discard, from, to) }

// CopyAndHash does both Copy and Hash, and reads the file once.
func CopyAndHash(h io.Writer, from, to string) error {
	return duplicate(from, to, func(source, target *os.File) error {
		return runs(source, func(offset int64, data []byte) error {
			_, err := target.WriteAt(data, offset)
			return errors.Join(err, hashRun(h, offset, data))
		})
	})
}

// duplicate creates a durable file with from's size and mode. If it fails, it leaves no file.
func duplicate(from, to string, fill func(source, target *os.File) error) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode())
	if err != nil {
		return err
	}
	if err = fill(source, target); err == nil {
		err = errors.Join(target.Truncate(info.Size()), target.Sync())
	}
	if err = errors.Join(err, target.Close()); err != nil {
		_ = os.Remove(to)
	}
	return err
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
			err = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, kept, offset-kept)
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
	return os.NewSyscallError("punch holes", err)
}

// Hash writes to h the data that identifies the content of the file at path. It does not read
// holes, and writes the same whether zeros are holes or not.
func Hash(h io.Writer, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return runs(f, func(offset int64, data []byte) error { return hashRun(h, offset, data) })
}

func hashRun(h io.Writer, offset int64, data []byte) error {
	for block := range slices.Chunk(data, blockSize) {
		if _, err := h.Write(binary.BigEndian.AppendUint64(nil, uint64(offset))); err != nil {
			return err
		}
		if _, err := h.Write(block); err != nil {
			return err
		}
		offset += blockSize
	}
	return nil
}
