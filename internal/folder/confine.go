package folder

import (
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/safefs"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

// Every path from a guest passes through this file. os.Root opens the path's directory. From
// there the server resolves only the last component, and follows no link.

// intent says whether an operation modifies its target.
type intent bool

const (
	reading intent = false
	writing intent = true
)

// checkWritable fails if the guest may not modify f, or the entry name in the directory f. It
// asks the kernel for f's real path, because a path can reach .git through a link.
func (s *server) checkWritable(f *os.File, name string) error {
	switch s.mount.Access {
	case spec.WithGit:
		return nil
	case spec.ReadWrite:
		actual, err := safefs.RealPath(f)
		if err != nil || !safefs.HasDotGit(actual+"/"+name) {
			return err
		}
		s.refusedGit()
	}
	return unix.EROFS
}

// hides reports whether a path leads beside a file that is shared without its folder.
func (s *server) hides(name string) bool { return s.only != "" && name != s.only && name != "." }

// parent opens the directory that holds a path, and returns the name in it.
func (s *server) parent(name string, why intent) (*os.File, string, error) {
	if len(name) >= unix.PathMax {
		return nil, "", unix.ENAMETOOLONG
	}
	if !safefs.IsLocal(name) {
		return nil, "", unix.EINVAL
	}
	if s.only != "" && why == writing {
		return nil, "", unix.EACCES
	}
	if s.hides(name) {
		return nil, "", unix.ENOENT
	}
	dir, err := s.root.OpenFile(path.Dir(name), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, "", err
	}
	if why == writing {
		if err := s.checkWritable(dir, path.Base(name)); err != nil {
			_ = dir.Close()
			return nil, "", err
		}
	}
	return dir, path.Base(name), nil
}

// openPath opens a file with O_PATH, which has no effect on a device or a FIFO.
func openPath(dir *os.File, name string) (*os.File, error) {
	return openAt(int(dir.Fd()), name, unix.O_PATH|unix.O_NOFOLLOW, 0)
}

func openAt(dir int, name string, flags int, mode uint32) (*os.File, error) {
	fd, err := unix.Openat(dir, name, flags|unix.O_CLOEXEC, mode)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// find opens, with O_PATH, the file that a request names by its handle or its path.
func (s *server) find(r wire.FileRequest, why intent) (f *os.File, attr wire.Attr, err error) {
	if r.Handle != 0 {
		if s.handles[r.Handle] == nil {
			return nil, attr, unix.EBADF
		}
		f, err = reopen(s.handles[r.Handle], unix.O_PATH)
	} else {
		var dir *os.File
		var name string
		if dir, name, err = s.parent(r.Path, reading); err == nil {
			defer dir.Close()
			f, err = openPath(dir, name)
		}
	}
	if err != nil {
		return nil, attr, err
	}
	if attr, err = s.stat(f, ""); err == nil && r.ID != (wire.FileID{}) && r.ID != attr.ID {
		err = unix.ESTALE
	}
	if err == nil && why == writing && s.only != "" && attr.Mode&unix.S_IFMT != unix.S_IFREG {
		err = unix.EACCES
	}
	if err == nil && why == writing {
		err = s.checkWritable(f, "")
	}
	if err != nil {
		_ = f.Close()
		return nil, attr, err
	}
	return f, attr, nil
}

func reopen(f *os.File, flags int) (*os.File, error) {
	return openAt(unix.AT_FDCWD, safefs.ProcPath(f), flags, 0)
}

// withoutSetID drops a file's setuid and setgid bits, which would let other users of the host
// run a guest's program as this user.
func withoutSetID(mode uint32) uint32 {
	if mode&unix.S_IFMT == unix.S_IFDIR {
		return mode & 0o7777
	}
	return mode & 0o1777
}
