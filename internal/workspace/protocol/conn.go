// Package protocol defines what the host and the guest exchange in the workspace calls of
// package wire, and the files that the host puts into a guest's .git.
package protocol

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"io"
	"io/fs"
	"math"

	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
)

// Conn carries lists, files and JSON over the Data frames of one call. The two sides take
// turns, and flush at the end of each turn.
type Conn struct {
	In  *bufio.Reader
	Out *bufio.Writer
	// MaxJSON is the largest message that ReceiveJSON accepts, in bytes.
	MaxJSON uint32
}

// NewConn returns a Conn over s, with no limit on JSON.
func NewConn(s *wire.Stream) *Conn {
	return &Conn{bufio.NewReaderSize(s.Reader(), 64<<10), bufio.NewWriterSize(s.Writer(), wire.MaxPayload), math.MaxUint32}
}

// SendList sends a list of files, and flushes.
func (l *Conn) SendList(files []filetree.File) error {
	filetree.WriteList(l.Out, files)
	return l.Out.Flush()
}

// SendHeader sends what precedes a file's content: its record, its time and its permissions.
func (l *Conn) SendHeader(f filetree.Stat) error {
	le := binary.LittleEndian
	_, err := l.Out.Write(le.AppendUint16(le.AppendUint64(filetree.AppendRecord(l.Out.AvailableBuffer(), f.File), uint64(f.Mtime)), uint16(f.Perm)))
	return err
}

// ReceiveHeader reads what SendHeader sent.
func (l *Conn) ReceiveHeader() (f filetree.Stat, err error) {
	var rest [8 + 2]byte
	if f.File, err = filetree.ReadRecord(l.In); err == nil {
		_, err = io.ReadFull(l.In, rest[:])
	}
	f.Stamp, f.Mtime, f.Perm = 0, int64(binary.LittleEndian.Uint64(rest[:])), fs.FileMode(binary.LittleEndian.Uint16(rest[8:])).Perm()
	return f, err
}

// SendJSON sends a value that may be too large for one frame. The caller flushes.
func SendJSON[T any](l *Conn, value T) error {
	data, err := json.Marshal(value)
	if err == nil {
		_, err = l.Out.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(data))), data...))
	}
	return err
}

// ReceiveJSON reads what SendJSON sent.
func ReceiveJSON[T any](l *Conn, value *T) error {
	var size uint32
	if err := binary.Read(l.In, binary.LittleEndian, &size); err != nil {
		return err
	}
	if size > l.MaxJSON {
		return filetree.ErrMalformed
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(l.In, data); err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}

// SendContent sends exactly size bytes, padded if r has fewer, and then a byte that says
// whether they are valid. They are valid if r had them all and isGood returns true.
func (l *Conn) SendContent(r io.Reader, size int64, isGood func() bool) error {
	n, err := io.Copy(l.Out, io.LimitReader(r, size))
	verdict := byte(0)
	if err == nil && n == size && isGood() {
		verdict = 1
	}
	for padding := make([]byte, min(size-n, 64<<10)); n < size; n += int64(len(padding)) {
		if _, err := l.Out.Write(padding[:min(size-n, int64(len(padding)))]); err != nil {
			return err
		}
	}
	return l.Out.WriteByte(verdict)
}

// ReceiveContent copies what SendContent sent to w, and reports whether it is valid.
func (l *Conn) ReceiveContent(w io.Writer, size int64) (bool, error) {
	for size > 0 {
		chunk, err := l.In.Peek(int(min(size, int64(l.In.Size()))))
		if err == nil {
			_, err = w.Write(chunk)
		}
		if err != nil {
			return false, err
		}
		_, _ = l.In.Discard(len(chunk))
		size -= int64(len(chunk))
	}
	verdict, err := l.In.ReadByte()
	return verdict == 1, err
}
