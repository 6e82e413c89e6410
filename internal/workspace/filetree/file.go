package filetree

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/sandbox/sandbox/internal/git"
)

// Amend returns a sorted list with the edits made, of which there is at most one
// for a path. The zero Entry removes a file.
func Amend(files, edits []File) []File {
	if len(edits) == 0 {
		return files
	}
	all := make([]File, 0, len(files)+len(edits))
	for _, e := range slices.SortedFunc(slices.Values(edits), ByPath) {
		at, replaces := slices.BinarySearchFunc(files, e, ByPath)
		if all, files = append(all, files[:at]...), files[at:]; replaces {
			files = files[1:]
		}
		if !e.IsZero() {
			all = append(all, e)
		}
	}
	return append(all, files...)
}

// Diff returns the version in files of each path at which two sorted lists
// differ. What could not be seen is not taken for deleted.
func Diff(bases, files []File, unseen Scope) (changed []File) {
	for len(files)+len(bases) > 0 {
		switch {
		case len(files) == 0 || len(bases) > 0 && bases[0].Path < files[0].Path:
			if !unseen.Covers(bases[0].Path) {
				changed = append(changed, File{Path: bases[0].Path})
			}
			bases = bases[1:]
		case len(bases) == 0 || files[0].Path < bases[0].Path:
			changed, files = append(changed, files[0]), files[1:]
		default:
			if files[0].Entry != bases[0].Entry {
				changed = append(changed, files[0])
			}
			files, bases = files[1:], bases[1:]
		}
	}
	for i := range changed {
		changed[i].Stamp = 0
	}
	return changed
}

// File is one version of what is at a path. As in git, its mode tells only a
// link from a file from an executable, and the zero Entry is nothing.
type File struct {
	Path string
	git.Entry
	Size int64
	// Stamp changes whenever the file does, and is 0 where that cannot be relied on.
	Stamp uint64
}

const (
	MaxPath = 4096
	// maxList bounds the bytes of a list, of which the number of files alone would allow 800 MB.
	maxList = 64 << 20

	// A record is the length of the path, the mode, size, stamp and ID, then the path.
	recordHeaderSize = 2 + 4 + 8 + 8 + len(git.ID{})
)

var ErrMalformed = errors.New("a list of files is malformed")

func AppendRecord(data []byte, f File) []byte {
	le := binary.LittleEndian
	data = le.AppendUint32(le.AppendUint16(data, uint16(len(f.Path))), uint32(f.Mode))
	data = le.AppendUint64(le.AppendUint64(data, uint64(f.Size)), f.Stamp)
	return append(append(data, f.ID[:]...), f.Path...)
}

func ReadRecord(r *bufio.Reader) (File, error) {
	le := binary.LittleEndian
	head, err := r.Peek(recordHeaderSize)
	if err != nil {
		return File{}, err
	}
	f := File{Entry: git.Entry{Mode: filemode.FileMode(le.Uint32(head[2:])), ID: git.ID(head[22:])}, Size: int64(le.Uint64(head[6:])), Stamp: le.Uint64(head[14:])}
	length := int(le.Uint16(head))
	if length > MaxPath || f.Size < 0 || !f.IsFile() && f.Mode != filemode.Symlink && (f.Entry != git.Entry{} || f.Size > 0) {
		return File{}, ErrMalformed
	}
	whole, err := r.Peek(recordHeaderSize + length)
	if err != nil {
		return File{}, err
	}
	f.Path = string(whole[recordHeaderSize:])
	_, err = r.Discard(len(whole))
	return f, err
}

// WriteList leaves any error for the flush.
func WriteList(w *bufio.Writer, files []File) {
	_ = binary.Write(w, binary.LittleEndian, uint32(len(files)))
	for _, f := range files {
		_, _ = w.Write(AppendRecord(w.AvailableBuffer(), f))
	}
}

// ReadList takes at most so many files.
func ReadList(r *bufio.Reader, most int) ([]File, error) {
	var count uint32
	if err := binary.Read(r, binary.LittleEndian, &count); err != nil {
		return nil, err
	}
	if int(count) > most {
		return nil, fmt.Errorf("a list of %d files is past the limit of %d", count, most)
	}
	files, room := make([]File, count), maxList
	for i := range files {
		var err error
		if files[i], err = ReadRecord(r); err != nil {
			return nil, err
		}
		if room -= len(files[i].Path); room < 0 {
			return nil, ErrMalformed
		}
	}
	return files, nil
}

func ByPath(a, b File) int { return strings.Compare(a.Path, b.Path) }

func Paths(files []File) []string {
	paths := make([]string, len(files))
	for i, f := range files {
		paths[i] = f.Path
	}
	return paths
}

// Contains reports whether a sorted list has a record for path, even one of nothing.
func Contains(files []File, path string) bool {
	_, ok := slices.BinarySearchFunc(files, File{Path: path}, ByPath)
	return ok
}

// Find looks in a sorted list, and returns only the path if it is not there.
func Find(files []File, path string) File {
	if i, ok := slices.BinarySearchFunc(files, File{Path: path}, ByPath); ok {
		return files[i]
	}
	return File{Path: path}
}
