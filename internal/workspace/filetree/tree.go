package filetree

import (
	"bytes"
	"errors"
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
	"github.com/sandbox/sandbox/internal/safefs"
	"github.com/sandbox/sandbox/internal/workspace/hide"
)

// MaxText is the largest file that is compared or merged by line.
const MaxText = 4 << 20

// FindSecret returns why a file's content is secret, or "". data, if not nil, is that content.
func (t *Tree) FindSecret(f File, data []byte) (why hide.Reason, err error) {
	// Only the start is searched: a larger file is data, and its start shows what kind.
	const searched = 1 << 20
	if f.Size = min(f.Size, searched); data == nil {
		if data, err = t.Read(f); err != nil {
			return "", err
		}
	}
	return hide.ByContent(f.Path, data[:f.Size]), nil
}

// FindSecretMember is FindSecret for the members of f, if f is an archive.
func (t *Tree) FindSecretMember(f File, data []byte) (hide.Reason, error) {
	var content io.ReaderAt = bytes.NewReader(data)
	if data == nil && f.IsFile() {
		r, err := t.Open(f)
		if err != nil {
			return "", err
		}
		file := os.NewFile(uintptr(r.(RawFile)), f.Path)
		defer file.Close()
		content = file
	}
	if hide.InArchive(content, f.Size) {
		return hide.Credentials, nil
	}
	return "", nil
}

// Tree accesses the files below a directory without following any link; see package safefs for
// why os.Root is not enough. It is fastest for paths in sorted order, and is not safe for
// concurrent use.
type Tree struct {
	dirs []Dir // from the top down to the one last used
	// FollowLinksTo is set only in a guest. Links on the way to these paths are followed.
	FollowLinksTo Scope
}

// Dir is an open directory of a Tree.
type Dir struct {
	path string // "" or ending in "/"
	root *os.Root
	file *os.File
}

// FD returns the directory's file descriptor.
func (f Dir) FD() int { return int(f.file.Fd()) }

// Open opens the tree below dir.
func Open(dir string) (*Tree, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	t := &Tree{}
	return t, t.push("", root)
}

func (t *Tree) push(path string, root *os.Root) error {
	file, err := root.OpenFile(".", os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return errors.Join(err, root.Close())
	}
	t.dirs = append(t.dirs, Dir{path, root, file})
	return nil
}

// Root returns the tree's top directory.
func (t *Tree) Root() *os.Root { return t.dirs[0].root }

func (t *Tree) closeBelow(depth int) {
	for _, f := range t.dirs[depth:] {
		_, _ = f.file.Close(), f.root.Close()
	}
	t.dirs = t.dirs[:depth]
}

// Close closes every directory that the tree has open.
func (t *Tree) Close() { t.closeBelow(0) }

// Parent returns the folder that holds p, and p's name in it. With create it
// makes the folders that are missing.
func (t *Tree) Parent(p string, create bool) (Dir, string, error) {
	depth := len(t.dirs)
	for !strings.HasPrefix(p, t.dirs[depth-1].path) {
		depth--
	}
	t.closeBelow(depth)
	for {
		f := t.dirs[len(t.dirs)-1]
		name, _, deeper := strings.Cut(p[len(f.path):], "/")
		if !deeper {
			return f, name, nil
		}
		if create {
			if err := f.root.Mkdir(name, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
				return f, "", err
			}
		}
		if t.FollowLinksTo.HasBelow(f.path + name) {
			if root, err := os.OpenRoot(filepath.Join(t.Root().Name(), f.path, name)); err == nil {
				if err := t.push(f.path+name+"/", root); err != nil {
					return f, "", err
				}
				continue
			}
		}
		root, err := safefs.OpenDir(f.root, f.path+name)
		if err == nil {
			err = t.push(f.path+name+"/", root)
		}
		if err != nil {
			return f, "", err
		}
	}
}

// Stat is a File with its metadata. The ID is zero until Tree.Hash fills it in.
type Stat struct {
	File
	Perm         fs.FileMode
	Mtime, Ctime int64
	links        uint64
	// Signature is a hash of the metadata. It equals Stamp, but is set even for a recently
	// written file.
	Signature uint64
}

// timeGranularity is the resolution of file times on the coarsest filesystem. Two writes
// within it may leave the same times.
const timeGranularity = 2 * time.Second

// NewStat converts st. Anything but a regular file or a link gets the zero Entry.
func NewStat(p string, st *unix.Stat_t, now time.Time) Stat {
	s := Stat{File: File{Path: p, Size: st.Size}, Perm: fs.FileMode(st.Mode).Perm(), Mtime: st.Mtim.Nano(), Ctime: st.Ctim.Nano(), links: uint64(st.Nlink)} //nolint:unconvert // it has 32 bits on arm64
	switch kind := st.Mode & unix.S_IFMT; {
	case kind == unix.S_IFLNK:
		s.Mode = filemode.Symlink
	case kind != unix.S_IFREG:
		return Stat{File: File{Path: p}}
	case st.Mode&0o100 != 0:
		s.Mode = filemode.Executable
	default:
		s.Mode = filemode.Regular
	}
	for _, word := range [...]uint64{st.Ino, uint64(st.Size), uint64(s.Mtime), uint64(st.Ctim.Nano()), uint64(st.Mode)} {
		s.Signature = (s.Signature ^ word) * 0x9e3779b97f4a7c15
		s.Signature ^= s.Signature >> 32
	}
	if s.Mtime < now.Add(-timeGranularity).UnixNano() {
		s.Stamp = s.Signature
	}
	return s
}

// Stat describes p. If p or a parent is missing, the result has the zero Entry.
func (t *Tree) Stat(p string) (Stat, error) {
	var st unix.Stat_t
	f, name, err := t.Parent(p, false)
	if err == nil {
		err = unix.Fstatat(f.FD(), name, &st, unix.AT_SYMLINK_NOFOLLOW)
	}
	if _, blocked := errors.AsType[safefs.NotDirError](err); blocked || errors.Is(err, fs.ErrNotExist) {
		return Stat{File: File{Path: p}}, nil
	} else if err != nil {
		return Stat{}, &fs.PathError{Op: "stat", Path: p, Err: err}
	}
	return NewStat(p, &st, time.Now()), nil
}

// Open opens a file, or the target of a link as text.
func (t *Tree) Open(f File) (io.ReadCloser, error) {
	dir, name, err := t.Parent(f.Path, false)
	if err != nil {
		return nil, err
	}
	if f.Mode == filemode.Symlink {
		target, err := dir.root.Readlink(name)
		return io.NopCloser(strings.NewReader(target)), err
	}
	fd, err := unix.Openat(dir.FD(), name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: f.Path, Err: err}
	}
	return RawFile(fd), nil
}

// Read returns the first f.Size bytes of a file.
func (t *Tree) Read(f File) ([]byte, error) {
	r, err := t.Open(f)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data := make([]byte, f.Size)
	_, err = io.ReadFull(r, data)
	return data, err
}

// Hash fills in s.ID. If the file has grown, it hashes the first s.Size bytes.
func (t *Tree) Hash(s *Stat) error {
	r, err := t.Open(s.File)
	if err != nil {
		return err
	}
	defer r.Close()
	h := git.BlobHash(s.Size)
	_, err = io.CopyN(h, r, s.Size)
	s.ID = git.ID(h.Sum(nil))
	return err
}

// StatAndHash is Stat followed by Hash. A file that changes meanwhile gets an ID that matches
// no version.
func (t *Tree) StatAndHash(p string) (Stat, error) {
	s, err := t.Stat(p)
	if err == nil && !s.IsZero() {
		if err = t.Hash(&s); IsRace(err) {
			s.ID, s.Stamp, err = git.ID{}, 0, nil
		}
	}
	return s, err
}

// IsRace reports whether err was caused by a file changing while it was read.
func IsRace(err error) bool {
	_, blocked := errors.AsType[safefs.NotDirError](err)
	return blocked || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, fs.ErrNotExist) ||
		errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EISDIR)
}

// RawFile is a file descriptor. Unlike os.File it is not registered with Go's poller, which
// under emulation costs more than reading a small file.
type RawFile int

func (d RawFile) Read(p []byte) (int, error) {
	n, err := unix.Read(int(d), p)
	if n == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	return max(n, 0), err
}

func (d RawFile) Write(p []byte) (int, error) {
	for done := 0; done < len(p); {
		n, err := unix.Write(int(d), p[done:])
		if err != nil {
			return done, err
		}
		done += n
	}
	return len(p), nil
}

// Close closes the descriptor.
func (d RawFile) Close() error { return unix.Close(int(d)) }
