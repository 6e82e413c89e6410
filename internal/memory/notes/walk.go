package notes

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/memory/words"
	"github.com/sandbox/sandbox/internal/text"
)

// Reader reads the notes of a vault.
type Reader struct {
	Dir string
	// Mask, if set, is applied to each file before anything else reads it, so that no
	// search or excerpt reveals part of a masked value.
	Mask func(data []byte) []byte
}

func (r Reader) mask(data []byte) []byte {
	if r.Mask == nil {
		return data
	}
	return r.Mask(data)
}

// appendFolded appends the folded form of text.Read(data). For plain UTF-8 with LF,
// text.Read would only make a copy, so it is skipped.
func appendFolded(normalizer *words.Normalizer, out, data []byte) []byte {
	if bytes.IndexByte(data, '\r') < 0 && !bytes.HasPrefix(data, []byte("\ufeff")) {
		if folded := normalizer.Append(out, data); !bytes.Contains(folded[len(out):], []byte("\ufffd")) {
			return folded
		}
	}
	return normalizer.Append(out, []byte(text.Read(data)))
}

// listFiles returns the regular files below dir. Like Obsidian, it skips folders
// whose names start with a dot.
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

// readNotes reads the notes among files in parallel. Each worker gets its own
// visitor, which receives the index in files and must not keep the data.
func (r Reader) readNotes(files []string, newVisitor func() func(i int, data []byte)) error {
	batch := min(len(files)/64+1, 64) // neighbours in files share a folder
	var next atomic.Int64
	var group errgroup.Group
	for range min(runtime.GOMAXPROCS(0), len(files)/8+1) {
		group.Go(func() error {
			visit, in := newVisitor(), opener{top: r.Dir, fd: -1, data: make([]byte, 0, 64<<10)}
			defer in.close()
			for {
				from := int(next.Add(int64(batch))) - batch
				if from >= len(files) {
					return nil
				}
				for i := from; i < min(from+batch, len(files)); i++ {
					if !isNote(files[i]) {
						continue
					}
					if err := in.read(files[i]); err == nil {
						visit(i, r.mask(in.data))
					} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, git.ErrLimit) {
						return &fs.PathError{Op: "read", Path: filepath.Join(r.Dir, files[i]), Err: err}
					}
				}
			}
		})
	}
	return group.Wait()
}

// opener reads a file in three system calls, with its folder kept open. Those
// calls are most of the cost of a search, and os.ReadFile makes three times as many.
type opener struct {
	top, folder string
	fd          int // of folder, or -1
	data        []byte
}

func (o *opener) close() {
	if o.fd >= 0 {
		_ = unix.Close(o.fd)
	}
	o.fd = -1
}

// read fills o.data with the file at p.
func (o *opener) read(p string) (err error) {
	folder, name := path.Split(p)
	if o.fd < 0 || folder != o.folder {
		o.close()
		if o.fd, err = unix.Open(filepath.Join(o.top, folder), unix.O_RDONLY|unix.O_CLOEXEC|unix.O_DIRECTORY, 0); err != nil {
			return err
		}
		o.folder = folder
	}
	fd, err := unix.Openat(o.fd, name, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	for o.data = o.data[:0]; int64(len(o.data)) <= git.VaultLimits().Object; {
		o.data = slices.Grow(o.data, 4096)
		room := o.data[len(o.data):cap(o.data)]
		n, err := unix.Read(fd, room)
		if o.data = o.data[:len(o.data)+max(n, 0)]; n < len(room) && (n <= 0 || n%4096 != 0) {
			return err // a read of a regular file stops within a page only at its end
		}
	}
	return git.ErrLimit
}
