package notes

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/memory/git"
	"github.com/sandbox/sandbox/internal/memory/text"
)

// Reader reads the notes of a vault.
type Reader struct {
	Dir string
	// Mask, if set, stands between the files and all that is done with them, so
	// that no search or excerpt gives away a part of what it hides.
	Mask func(data []byte) []byte
}

func (r Reader) mask(data []byte) []byte {
	if r.Mask == nil {
		return data
	}
	return r.Mask(data)
}

// readable is text.Read, without a copy for the usual file, which that would not change.
func readable(data []byte) []byte {
	if utf8.Valid(data) && bytes.IndexByte(data, '\r') < 0 && !bytes.HasPrefix(data, []byte("\ufeff")) {
		return data
	}
	return []byte(text.Read(data))
}

// listFiles returns the regular files below dir. Like Obsidian it passes over
// folders whose names start with a dot.
func listFiles(files []string, dir, below string) ([]string, error) {
	f, err := os.Open(filepath.Join(dir, below))
	if errors.Is(err, fs.ErrNotExist) && below != "" {
		return files, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	entries, err := f.ReadDir(-1)
	for _, e := range entries {
		switch {
		case err != nil:
		case e.IsDir() && e.Name()[0] != '.':
			files, err = listFiles(files, dir, below+e.Name()+"/")
		case e.Type().IsRegular():
			files = append(files, below+e.Name())
		}
	}
	return files, err
}

// readNotes reads the notes among files on every core. Each core gets a visitor
// of its own, which is told the index in files and must not keep the data.
func (r Reader) readNotes(files []string, newVisitor func() func(i int, data []byte)) error {
	top, err := os.Open(r.Dir)
	if err != nil {
		return err
	}
	defer top.Close()
	var next atomic.Int64
	var group errgroup.Group
	for range runtime.GOMAXPROCS(0) {
		fd, visit := int(top.Fd()), newVisitor()
		group.Go(func() (err error) {
			data := make([]byte, 0, 64<<10)
			for i := int(next.Add(1)) - 1; i < len(files); i = int(next.Add(1)) - 1 {
				if !isNote(files[i]) {
					continue
				}
				if data, err = readAt(fd, files[i], data[:0]); err == nil {
					visit(i, r.mask(data))
				} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, git.ErrLimit) {
					return &fs.PathError{Op: "read", Path: filepath.Join(r.Dir, files[i]), Err: err}
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// readAt appends a file to data with half the system calls of os.ReadFile,
// which are most of the cost of a search.
func readAt(dir int, name string, data []byte) ([]byte, error) {
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return data, err
	}
	defer unix.Close(fd)
	for int64(len(data)) <= git.VaultLimits().Object {
		data = slices.Grow(data, 4096)
		n, err := unix.Read(fd, data[len(data):cap(data)])
		if n <= 0 {
			return data, err
		}
		data = data[:len(data)+n]
	}
	return data, git.ErrLimit
}
