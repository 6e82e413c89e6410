package workspace

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/go-git/go-git/v5/plumbing/filemode"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/git"
)

// tree reaches the files below a directory without following any link. os.Root
// alone follows those that stay inside, and one of them may lead to .git.
// It is quickest for paths in order, and not for concurrent use.
type tree struct {
	open []folder // from the top down to the one last used
	// through, which is only for a guest, has paths to which links are followed after all.
	through scope
}

type folder struct {
	path string // "" or ending in "/"
	root *os.Root
	file *os.File
}

func (f folder) fd() int { return int(f.file.Fd()) }

func openTree(dir string) (*tree, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	t := &tree{}
	return t, t.push("", root)
}

func (t *tree) push(path string, root *os.Root) error {
	file, err := root.OpenFile(".", os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return errors.Join(err, root.Close())
	}
	t.open = append(t.open, folder{path, root, file})
	return nil
}

func (t *tree) top() *os.Root { return t.open[0].root }

func (t *tree) closeBelow(depth int) {
	for _, f := range t.open[depth:] {
		_, _ = f.file.Close(), f.root.Close()
	}
	t.open = t.open[:depth]
}

func (t *tree) close() { t.closeBelow(0) }

// obstacle is a part of a path that is missing, or is no directory.
type obstacle struct {
	path    string
	missing bool
}

func (o obstacle) Error() string { return fmt.Sprintf("%s is not a directory", o.path) }

// parent returns the folder that holds p, and p's name in it. With create it
// makes the folders that are missing.
func (t *tree) parent(p string, create bool) (folder, string, error) {
	depth := len(t.open)
	for !strings.HasPrefix(p, t.open[depth-1].path) {
		depth--
	}
	t.closeBelow(depth)
	for {
		f := t.open[len(t.open)-1]
		name, _, deeper := strings.Cut(p[len(f.path):], "/")
		if !deeper {
			return f, name, nil
		}
		if create {
			if err := f.root.Mkdir(name, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
				return f, "", err
			}
		}
		if t.through.leadsThrough(f.path + name) {
			if root, err := os.OpenRoot(filepath.Join(t.top().Name(), f.path, name)); err == nil {
				if err := t.push(f.path+name+"/", root); err != nil {
					return f, "", err
				}
				continue
			}
		}
		info, err := f.root.Lstat(name)
		if missing := errors.Is(err, fs.ErrNotExist); missing || err == nil && !info.IsDir() {
			return f, "", obstacle{f.path + name, missing}
		}
		var root *os.Root
		if err == nil {
			root, err = f.root.OpenRoot(name)
		}
		if err == nil {
			err = t.push(f.path+name+"/", root)
		}
		if err != nil {
			return f, "", err
		}
	}
}

// stat is all but the ID of what is at a path.
type stat struct {
	file
	perm         fs.FileMode
	mtime, ctime int64
	links        uint64
	// version is the stamp, whether or not it can be relied on for long.
	version uint64
}

// settling is how long after a write another may leave the same times behind,
// on the coarsest filesystem.
const settling = 2 * time.Second

// statOf gives anything but a file or a link the zero Entry.
func statOf(p string, st *unix.Stat_t, now time.Time) stat {
	s := stat{file: file{path: p, size: st.Size}, perm: fs.FileMode(st.Mode).Perm(), mtime: st.Mtim.Nano(), ctime: st.Ctim.Nano(), links: uint64(st.Nlink)} //nolint:unconvert // it has 32 bits on arm64
	switch kind := st.Mode & unix.S_IFMT; {
	case kind == unix.S_IFLNK:
		s.Mode = filemode.Symlink
	case kind != unix.S_IFREG:
		return stat{file: file{path: p}}
	case st.Mode&0o100 != 0:
		s.Mode = filemode.Executable
	default:
		s.Mode = filemode.Regular
	}
	for _, word := range [...]uint64{st.Ino, uint64(st.Size), uint64(s.mtime), uint64(st.Ctim.Nano()), uint64(st.Mode)} {
		s.version = (s.version ^ word) * 0x9e3779b97f4a7c15
		s.version ^= s.version >> 32
	}
	if s.mtime < now.Add(-settling).UnixNano() {
		s.stamp = s.version
	}
	return s
}

func (t *tree) stat(p string) (stat, error) {
	var st unix.Stat_t
	f, name, err := t.parent(p, false)
	if err == nil {
		err = unix.Fstatat(f.fd(), name, &st, unix.AT_SYMLINK_NOFOLLOW)
	}
	if _, blocked := errors.AsType[obstacle](err); blocked || errors.Is(err, fs.ErrNotExist) {
		return stat{file: file{path: p}}, nil
	} else if err != nil {
		return stat{}, &fs.PathError{Op: "stat", Path: p, Err: err}
	}
	return statOf(p, &st, time.Now()), nil
}

// content opens a file, or the target of a link as text.
func (t *tree) content(f file) (io.ReadCloser, error) {
	dir, name, err := t.parent(f.path, false)
	if err != nil {
		return nil, err
	}
	if f.Mode == filemode.Symlink {
		target, err := dir.root.Readlink(name)
		return io.NopCloser(strings.NewReader(target)), err
	}
	fd, err := unix.Openat(dir.fd(), name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: f.path, Err: err}
	}
	return descriptor(fd), nil
}

func (t *tree) read(f file) ([]byte, error) {
	r, err := t.content(f)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data := make([]byte, f.size)
	_, err = io.ReadFull(r, data)
	return data, err
}

// identify fills in the ID. Of a file that has grown it takes the start.
func (t *tree) identify(s *stat) error {
	r, err := t.content(s.file)
	if err != nil {
		return err
	}
	defer r.Close()
	h := git.BlobHash(s.size)
	_, err = io.CopyN(h, r, s.size)
	s.ID = git.ID(h.Sum(nil))
	return err
}

// look is stat and identify. A file that changes meanwhile gets an ID of no version.
func (t *tree) look(p string) (stat, error) {
	s, err := t.stat(p)
	if err == nil && !s.IsZero() {
		if err = t.identify(&s); isFleeting(err) {
			s.ID, s.stamp, err = git.ID{}, 0, nil
		}
	}
	return s, err
}

// isFleeting reports whether err comes of a file that changed while it was read.
func isFleeting(err error) bool {
	_, blocked := errors.AsType[obstacle](err)
	return blocked || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, fs.ErrNotExist) ||
		errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EISDIR)
}

// descriptor is an os.File without the system calls that join one to the poller,
// which under emulation cost more than a small file does.
type descriptor int

func (d descriptor) Read(p []byte) (int, error) {
	n, err := unix.Read(int(d), p)
	if n == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	return max(n, 0), err
}

func (d descriptor) Write(p []byte) (int, error) {
	for done := 0; done < len(p); {
		n, err := unix.Write(int(d), p[done:])
		if err != nil {
			return done, err
		}
		done += n
	}
	return len(p), nil
}

func (d descriptor) Close() error { return unix.Close(int(d)) }
