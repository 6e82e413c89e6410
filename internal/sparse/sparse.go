// Package sparse handles files that are mostly holes, such as a 256 GiB disk
// with a few megabytes in it.
package sparse

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const blockSize = 4096

// Allocated returns the space that a file really takes.
func Allocated(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Blocks * 512 }

// runs calls visit for each stretch of f that is not all zeros, in order.
func runs(f *os.File, visit func(offset int64, data []byte) error) error {
	buffer := make([]byte, 1<<20)
	for offset := int64(0); ; {
		start, err := f.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, syscall.ENXIO) {
			return nil
		}
		if err != nil {
			return err
		}
		end, err := f.Seek(start, unix.SEEK_HOLE)
		if err != nil {
			return err
		}
		for offset = start; offset < end; offset += int64(len(buffer)) {
			chunk := buffer[:min(int64(len(buffer)), end-offset)]
			if _, err := f.ReadAt(chunk, offset); err != nil {
				return err
			}
			if err := nonZero(offset, chunk, visit); err != nil {
				return err
			}
		}
		offset = end
	}
}

var zeros [blockSize]byte

func nonZero(offset int64, chunk []byte, visit func(int64, []byte) error) error {
	isZero := func(at int) bool {
		block := chunk[at:min(at+blockSize, len(chunk))]
		return bytes.Equal(block, zeros[:len(block)])
	}
	for start := 0; start < len(chunk); start += blockSize {
		end := start
		for end < len(chunk) && !isZero(end) {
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

// extent is the header before each run of bytes in a packed file. The last extent is empty, and
// its Offset is the file's size.
type extent struct{ Offset, Length int64 }

// Pack writes f without its zeros, in a form that is safe to hash, back up and copy.
func Pack(w io.Writer, f *os.File) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	write := func(offset int64, data []byte) error {
		if err := binary.Write(w, binary.BigEndian, extent{offset, int64(len(data))}); err != nil {
			return err
		}
		_, err := w.Write(data)
		return err
	}
	if err := runs(f, write); err != nil {
		return err
	}
	return write(info.Size(), nil)
}

// Unpack fills the empty file f from what Pack wrote.
func Unpack(f *os.File, r io.Reader) error {
	r = bufio.NewReaderSize(r, 256<<10)
	buffer := make([]byte, 64<<10)
	for {
		var e extent
		if err := binary.Read(r, binary.BigEndian, &e); err != nil {
			return fmt.Errorf("read a packed file: %w", err)
		}
		if e.Length == 0 {
			return f.Truncate(e.Offset)
		}
		if _, err := io.CopyBuffer(io.NewOffsetWriter(f, e.Offset), io.LimitReader(r, e.Length), buffer); err != nil {
			return err
		}
	}
}
