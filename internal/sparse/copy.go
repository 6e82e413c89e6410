package sparse

import (
	"context"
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
func Copy(from, to string) error {
	return duplicate(from, to, func(source, target *os.File) error { return runs(source, writeTo(target)) })
}

// CopyPart is Copy for one extent of from.
func CopyPart(from string, part Extent, to string) error {
	err := duplicate(from, to, func(source, target *os.File) error {
		return runsWithin(context.Background(), source, []Extent{part}, func(offset int64, data []byte) error {
			return writeTo(target)(offset-part.Offset, data)
		})
	})
	if err != nil {
		return err
	}
	return os.Truncate(to, part.Length)
}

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
