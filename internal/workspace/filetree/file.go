// Package filetree lists, reads and replaces the files of a workspace, and encodes lists
// of them. The host and the guest both use it, so it trusts no input.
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

// Amend returns a sorted list with the edits applied, at most one for each path. An edit with
// the zero Entry removes its path.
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

// Diff returns the record in files of each path at which two sorted lists differ. A path in
// unseen is not reported as deleted.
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

// File is one version of a path. As in git, its mode distinguishes only links, files and
// executables. The zero Entry means that nothing is there.
type File struct {
	Path string
	git.Entry
	Size int64
	// Stamp changes whenever the file does, and is 0 if the file's times are too recent to rely
	// on. Some lists store flags in it instead.
	Stamp uint64
}

const (
	// MaxPath is the longest path, or link target, in bytes.
	MaxPath = 4096
	// maxList bounds a list's size in bytes. The limit on the number of files alone would allow
	// 800 MB.
	maxList = 64 << 20

	// A record is the length of the path, the mode, size, stamp and ID, then the path.
	recordHeaderSize = 2 + 4 + 8 + 8 + len(git.ID{})
)

// ErrMalformed reports a list or a record that cannot be decoded.
var ErrMalformed = errors.New("a list of files is malformed")

// AppendRecord appends the encoding of f to data.
func AppendRecord(data []byte, f File) []byte {
	le := binary.LittleEndian
	data = le.AppendUint32(le.AppendUint16(data, uint16(len(f.Path))), uint32(f.Mode))
	data = le.AppendUint64(le.AppendUint64(data, uint64(f.Size)), f.Stamp)
	return append(append(data, f.ID[:]...), f.Path...)
}

// ReadRecord decodes what AppendRecord wrote.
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

// WriteList encodes files. Any error is reported when w is flushed.
func WriteList(w *bufio.Writer, files []File) {
	_ = binary.Write(w, binary.LittleEndian, uint32(len(files)))
	for _, f := range files {
		_, _ = w.Write(AppendRecord(w.AvailableBuffer(), f))
	}
}

// ReadList decodes what WriteList wrote, and fails if that has more than most files.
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

// ByPath orders files by path, as all sorted lists are.
func ByPath(a, b File) int { return strings.Compare(a.Path, b.Path) }

// Paths returns the path of each file.
func Paths(files []File) []string {
	paths := make([]string, len(files))
	for i, f := range files {
		paths[i] = f.Path
	}
	return paths
}

// Contains reports whether a sorted list has a record for path, even one with the zero Entry.
func Contains(files []File, path string) bool {
	_, ok := slices.BinarySearchFunc(files, File{Path: path}, ByPath)
	return ok
}

// Find returns the record for path in a sorted list, or a File with only that path.
func Find(files []File, path string) File {
	if i, ok := slices.BinarySearchFunc(files, File{Path: path}, ByPath); ok {
		return files[i]
	}
	return File{Path: path}
}
