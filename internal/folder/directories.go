package folder

import (
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/safefs"
	"github.com/sandbox/sandbox/internal/wire"
)

// listBatch is how many bytes of directory entries are read at once. With their attributes,
// they fit in one frame.
const listBatch = 32 << 10

// list keeps no state between batches: the guest sends the next offset.
func (s *server) list(f *os.File, offset int64, reply *wire.FileReply) error {
	if s.only != "" {
		return unix.EACCES
	}
	dir, err := reopen(f, unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer dir.Close()
	fd, batch := int(dir.Fd()), s.scratch(listBatch)
	if _, err := unix.Seek(fd, offset, io.SeekStart); err != nil {
		return err
	}
	n, err := unix.Getdents(fd, batch)
	if err != nil {
		return err
	}
	_, _, names := unix.ParseDirent(batch[:n], -1, nil)
	for _, name := range names {
		// Skip an entry that has been deleted since.
		if attr, err := s.stat(dir, name); err == nil {
			reply.Data = wire.AppendEntry(reply.Data, wire.Entry{Attr: attr, Name: name})
		}
	}
	if offset, err = unix.Seek(fd, 0, io.SeekCurrent); err != nil {
		return err
	}
	// Checking for more entries here saves the guest a round trip.
	if n, err = unix.Getdents(fd, batch); n > 0 {
		reply.Value = uint64(offset)
	}
	return err
}

func (s *server) make(r wire.FileRequest, reply *wire.FileReply) error {
	dir, name, err := s.parent(r.Path, writing)
	if err != nil {
		return err
	}
	defer dir.Close()
	kind, mode := r.Mode&unix.S_IFMT, withoutSetID(r.Mode)
	switch kind {
	case unix.S_IFDIR:
		err = unix.Mkdirat(int(dir.Fd()), name, mode)
	case unix.S_IFLNK:
		err = unix.Symlinkat(string(r.Data), int(dir.Fd()), name)
	case unix.S_IFREG, unix.S_IFIFO, unix.S_IFSOCK:
		err = unix.Mknodat(int(dir.Fd()), name, kind|mode, 0)
	default:
		err = unix.EPERM
	}
	if err != nil {
		return err
	}
	f, err := openPath(dir, name)
	if err != nil {
		return err
	}
	defer f.Close()
	reply.Attr, err = s.stat(f, "")
	// Apply the guest's umask, and not the host's.
	if made := reply.Attr.Mode; err == nil && made&unix.S_IFMT == kind && made&0o777 != mode&0o777 && kind != unix.S_IFLNK {
		_ = unix.Chmod(safefs.ProcPath(f), withoutSetID(made|mode&0o777))
		reply.Attr, err = s.stat(f, "")
	}
	return err
}

// withTwoPaths runs a link or a rename. Both paths must be writable, because a file that is
// linked or moved out of .git could be changed under its new name.
func (s *server) withTwoPaths(r wire.FileRequest, do func(fromDir *os.File, from string, toDir *os.File, to string) error) error {
	fromDir, from, err := s.parent(r.Path, writing)
	if err != nil {
		return err
	}
	defer fromDir.Close()
	toDir, to, err := s.parent(string(r.Data), writing)
	if err != nil {
		return err
	}
	defer toDir.Close()
	return do(fromDir, from, toDir, to)
}

func (s *server) link(r wire.FileRequest, reply *wire.FileReply) error {
	return s.withTwoPaths(r, func(fromDir *os.File, from string, toDir *os.File, to string) error {
		err := unix.Linkat(int(fromDir.Fd()), from, int(toDir.Fd()), to, 0)
		if err == nil {
			reply.Attr, err = s.stat(toDir, to)
		}
		return err
	})
}

func (s *server) rename(r wire.FileRequest) error {
	if r.Flags&^(unix.RENAME_NOREPLACE|unix.RENAME_EXCHANGE) != 0 {
		return unix.EINVAL
	}
	return s.withTwoPaths(r, func(fromDir *os.File, from string, toDir *os.File, to string) error {
		return unix.Renameat2(int(fromDir.Fd()), from, int(toDir.Fd()), to, uint(r.Flags))
	})
}

func (s *server) remove(r wire.FileRequest) error {
	dir, name, err := s.parent(r.Path, writing)
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.Unlinkat(int(dir.Fd()), name, int(r.Flags&unix.AT_REMOVEDIR))
}
