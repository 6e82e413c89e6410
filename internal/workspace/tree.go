package workspace

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/go-git/go-git/v5/plumbing/filemode"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/memory/git"
)

// tree reaches the files below a directory without following any link. os.Root
// alone follows those that stay inside, and one of them may lead to .git.
// It is quickest for paths in order, and not for concurrent use.
type tree struct {
	open []folder // from the top down to the one last used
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
	perm  fs.FileMode
	mtime int64
	// version is the stamp, whether or not it can be relied on for long.
	version uint64
}

// settling is how long after a write another may leave the same times behind,
// on the coarsest filesystem.
const settling = 2 * time.Second

// statOf gives anything but a file or a link the zero Entry.
func statOf(p string, st *unix.Stat_t, now time.Time) stat {
	s := stat{file: file{path: p, size: st.Size}, perm: fs.FileMode(st.Mode).Perm(), mtime: st.Mtim.Nano()}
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

// errChanged reports that a path no longer holds what was seen there.
var errChanged = errors.New("it has just changed")

// replace renames the entry from, of another tree, over what was seen at its
// destination. Where that was nothing, from may be a whole folder.
func (t *tree) replace(seen stat, source *tree, from string) error {
	fromDir, fromName, err := source.parent(from, false)
	if err != nil {
		return err
	}
	dir, name, err := t.parent(seen.path, true)
	if err != nil {
		return err
	}
	flags := uint(unix.RENAME_NOREPLACE)
	if seen.IsZero() {
		removeEmpty(dir.root, name)
	} else {
		flags = 0
		if err := t.confirm(seen); err != nil {
			return err
		}
	}
	err = unix.Renameat2(fromDir.fd(), fromName, dir.fd(), name, flags)
	if errors.Is(err, syscall.EINVAL) { // as on NFS
		if _, err = dir.root.Lstat(name); err == nil {
			return errChanged
		}
		err = unix.Renameat(fromDir.fd(), fromName, dir.fd(), name)
	}
	if errors.Is(err, fs.ErrExist) {
		return errChanged
	} else if err != nil {
		return &fs.PathError{Op: "replace", Path: seen.path, Err: err}
	}
	return nil
}

func (t *tree) confirm(seen stat) error {
	now, err := t.stat(seen.path)
	if err == nil && now.version != seen.version {
		return errChanged
	}
	return err
}

// remove deletes what was seen and, as git does, the folders that this leaves empty.
func (t *tree) remove(seen stat) error {
	if err := t.confirm(seen); err != nil {
		return err
	}
	if err := t.open[len(t.open)-1].root.Remove(path.Base(seen.path)); err != nil {
		return err
	}
	for depth := len(t.open) - 1; depth > 0; depth-- {
		if unix.Unlinkat(t.open[depth-1].fd(), path.Base(t.open[depth].path), unix.AT_REMOVEDIR) != nil {
			break
		}
		t.closeBelow(depth)
	}
	return nil
}

// removeEmpty removes name if it is a folder that holds only folders.
func removeEmpty(root *os.Root, name string) bool {
	if info, err := root.Lstat(name); err != nil || !info.IsDir() {
		return false
	}
	entries, _ := fs.ReadDir(root.FS(), name)
	for _, entry := range entries {
		if !removeEmpty(root, name+"/"+entry.Name()) {
			return false
		}
	}
	return root.Remove(name) == nil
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
