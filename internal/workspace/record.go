package workspace

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/wire"
)

// file is one version of what is at a path. As in git, its mode tells only a
// link from a file from an executable, and the zero Entry is nothing.
type file struct {
	path string
	git.Entry
	size int64
	// stamp changes whenever the file does, and is 0 where that cannot be relied on.
	stamp uint64
}

const (
	maxPath = 4096
	// maxList bounds the bytes of a list, of which the number of files alone would allow 800 MB.
	maxList = 64 << 20

	// A record is the length of the path, the mode, size, stamp and ID, then the path.
	recordHead = 2 + 4 + 8 + 8 + len(git.ID{})
)

var errMalformed = errors.New("a list of files is malformed")

func appendRecord(data []byte, f file) []byte {
	le := binary.LittleEndian
	data = le.AppendUint32(le.AppendUint16(data, uint16(len(f.path))), uint32(f.Mode))
	data = le.AppendUint64(le.AppendUint64(data, uint64(f.size)), f.stamp)
	return append(append(data, f.ID[:]...), f.path...)
}

func readRecord(r *bufio.Reader) (file, error) {
	le := binary.LittleEndian
	head, err := r.Peek(recordHead)
	if err != nil {
		return file{}, err
	}
	f := file{Entry: git.Entry{Mode: filemode.FileMode(le.Uint32(head[2:])), ID: git.ID(head[22:])}, size: int64(le.Uint64(head[6:])), stamp: le.Uint64(head[14:])}
	length := int(le.Uint16(head))
	if length > maxPath || f.size < 0 || !f.IsFile() && f.Mode != filemode.Symlink && (f.Entry != git.Entry{} || f.size > 0) {
		return file{}, errMalformed
	}
	whole, err := r.Peek(recordHead + length)
	if err != nil {
		return file{}, err
	}
	f.path = string(whole[recordHead:])
	_, err = r.Discard(len(whole))
	return f, err
}

// writeList leaves any error for the flush.
func writeList(w *bufio.Writer, files []file) {
	_ = binary.Write(w, binary.LittleEndian, uint32(len(files)))
	for _, f := range files {
		_, _ = w.Write(appendRecord(w.AvailableBuffer(), f))
	}
}

// readList takes at most so many files.
func readList(r *bufio.Reader, most int) ([]file, error) {
	var count uint32
	if err := binary.Read(r, binary.LittleEndian, &count); err != nil {
		return nil, err
	}
	if int(count) > most {
		return nil, fmt.Errorf("a list of %d files is past the limit of %d", count, most)
	}
	files, room := make([]file, count), maxList
	for i := range files {
		var err error
		if files[i], err = readRecord(r); err != nil {
			return nil, err
		}
		if room -= len(files[i].path); room < 0 {
			return nil, errMalformed
		}
	}
	return files, nil
}

func byPath(a, b file) int { return strings.Compare(a.path, b.path) }

func pathsOf(files []file) []string {
	paths := make([]string, len(files))
	for i, f := range files {
		paths[i] = f.path
	}
	return paths
}

// lists reports whether a sorted list has a record for path, even one of nothing.
func lists(files []file, path string) bool {
	_, ok := slices.BinarySearchFunc(files, file{path: path}, byPath)
	return ok
}

// idOf returns the zero ID for "", and for anything else that is no ID.
func idOf(hex string) git.ID {
	id, _ := git.ParseID(hex)
	return id
}

// hexOf is the reverse of idOf.
func hexOf(id git.ID) string {
	if id.IsZero() {
		return ""
	}
	return id.String()
}

// find looks in a sorted list, and returns only the path if it is not there.
func find(files []file, path string) file {
	if i, ok := slices.BinarySearchFunc(files, file{path: path}, byPath); ok {
		return files[i]
	}
	return file{path: path}
}

// line is the Data frames of a call, both ways. The sides take turns, and flush
// at the end of each.
type line struct {
	stream *wire.Stream
	in     *bufio.Reader
	out    *bufio.Writer
	// mostJSON is the longest text that receiveJSON takes.
	mostJSON uint32
}

func newLine(s *wire.Stream) *line {
	return &line{s, bufio.NewReaderSize(s.Reader(), 64<<10), bufio.NewWriterSize(s.Writer(), wire.MaxPayload), math.MaxUint32}
}

func (l *line) sendList(files []file) error {
	writeList(l.out, files)
	return l.out.Flush()
}

// sendHeader sends what precedes a file's content: its record, its time and its permissions.
func (l *line) sendHeader(f stat) error {
	le := binary.LittleEndian
	_, err := l.out.Write(le.AppendUint16(le.AppendUint64(appendRecord(l.out.AvailableBuffer(), f.file), uint64(f.mtime)), uint16(f.perm)))
	return err
}

func (l *line) receiveHeader() (f stat, err error) {
	var rest [8 + 2]byte
	if f.file, err = readRecord(l.in); err == nil {
		_, err = io.ReadFull(l.in, rest[:])
	}
	f.stamp, f.mtime, f.perm = 0, int64(binary.LittleEndian.Uint64(rest[:])), fs.FileMode(binary.LittleEndian.Uint16(rest[8:])).Perm()
	return f, err
}

// sendJSON sends what may be too long for one frame. It leaves the flush to the caller.
func sendJSON[T any](l *line, value T) error {
	data, err := json.Marshal(value)
	if err == nil {
		_, err = l.out.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(data))), data...))
	}
	return err
}

func receiveJSON[T any](l *line, value *T) error {
	var size uint32
	if err := binary.Read(l.in, binary.LittleEndian, &size); err != nil {
		return err
	}
	if size > l.mostJSON {
		return errMalformed
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(l.in, data); err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}

// sendContent sends size bytes whatever r holds by now, and then whether they
// are good: whether r had them all, and then what isGood says.
func (l *line) sendContent(r io.Reader, size int64, isGood func() bool) error {
	n, err := io.Copy(l.out, io.LimitReader(r, size))
	verdict := byte(0)
	if err == nil && n == size && isGood() {
		verdict = 1
	}
	for padding := make([]byte, min(size-n, 64<<10)); n < size; n += int64(len(padding)) {
		if _, err := l.out.Write(padding[:min(size-n, int64(len(padding)))]); err != nil {
			return err
		}
	}
	return l.out.WriteByte(verdict)
}

// receiveContent copies what sendContent sent to w, and reports whether it is good.
func (l *line) receiveContent(w io.Writer, size int64) (bool, error) {
	for size > 0 {
		chunk, err := l.in.Peek(int(min(size, int64(l.in.Size()))))
		if err == nil {
			_, err = w.Write(chunk)
		}
		if err != nil {
			return false, err
		}
		_, _ = l.in.Discard(len(chunk))
		size -= int64(len(chunk))
	}
	verdict, err := l.in.ReadByte()
	return verdict == 1, err
}
