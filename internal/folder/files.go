package folder

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/safefs"
	"github.com/sandbox/sandbox/internal/wire"
)

// openFlags are the guest's flags that are passed on to open(2).
const openFlags = unix.O_ACCMODE | unix.O_APPEND | unix.O_SYNC

// stat describes a name in the directory f or, without one, f itself.
func (s *server) stat(f *os.File, name string) (wire.Attr, error) {
	var x unix.Statx_t
	err := unix.Statx(int(f.Fd()), name, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &x)
	when := func(t unix.StatxTimestamp) syscall.Timespec { return syscall.Timespec{Sec: t.Sec, Nsec: int64(t.Nsec)} }
	// The guest sees one filesystem where the folder may span several.
	inode := x.Ino ^ bits.Reverse64(unix.Mkdev(x.Dev_major, x.Dev_minor)^s.device)
	return wire.Attr{
		ID:   wire.FileID{Inode: inode, Birth: uint64(x.Btime.Sec)*1e9 + uint64(x.Btime.Nsec)},
		Mode: uint32(x.Mode), Links: x.Nlink, Size: x.Size, Blocks: x.Blocks,
		Atime: when(x.Atime), Mtime: when(x.Mtime), Ctime: when(x.Ctime),
	}, err
}

// inspect runs an operation that modifies nothing.
func (s *server) inspect(r wire.FileRequest, reply *wire.FileReply, look func(*os.File) error) error {
	f, attr, err := s.find(r, reading)
	if err != nil {
		return err
	}
	defer f.Close()
	reply.Attr = attr
	return look(f)
}

func (s *server) readlink(f *os.File, reply *wire.FileReply) error {
	target := s.scratch(unix.PathMax)
	n, err := unix.Readlinkat(int(f.Fd()), "", target)
	reply.Data = target[:max(n, 0)]
	return err
}

func statFS(f *os.File, reply *wire.FileReply) error {
	var stat syscall.Statfs_t
	err := syscall.Fstatfs(int(f.Fd()), &stat)
	if err == nil {
		stat.Fsid = syscall.Fsid{}
		reply.Data, err = binary.Append(nil, binary.LittleEndian, stat)
	}
	return err
}

func (s *server) sync(r wire.FileRequest, reply *wire.FileReply) error {
	if f := s.handles[r.Handle]; f != nil {
		return f.Sync()
	}
	return s.inspect(r, reply, func(f *os.File) error {
		dir, err := reopen(f, unix.O_DIRECTORY)
		if err != nil {
			return err
		}
		return errors.Join(dir.Sync(), dir.Close())
	})
}

func (s *server) setAttr(r wire.FileRequest, reply *wire.FileReply) error {
	f, attr, err := s.find(r, writing)
	if err != nil {
		return err
	}
	defer f.Close()
	kind := attr.Mode & unix.S_IFMT
	if r.Flags&wire.SetMode != 0 {
		if kind == unix.S_IFLNK {
			return unix.EOPNOTSUPP
		}
		err = unix.Chmod(safefs.ProcPath(f), withoutSetID(kind|r.Mode&^unix.S_IFMT))
	}
	if err == nil && r.Flags&wire.SetSize != 0 {
		// What was opened for writing stays writable, whatever its mode.
		if open := s.handles[r.Handle]; open == nil || open.Truncate(r.Size) != nil {
			err = unix.Truncate(safefs.ProcPath(f), r.Size)
		}
	}
	if err == nil && r.Flags&wire.SetTimes != 0 {
		err = unix.UtimesNano(safefs.ProcPath(f), []unix.Timespec{unix.Timespec(r.Atime), unix.Timespec(r.Mtime)})
	}
	if err == nil {
		reply.Attr, err = s.stat(f, "")
	}
	return err
}

// open opens only plain files. The guest's kernel serves FIFOs and sockets
// itself, so nothing reaches a program or a device of the host. O_PATH only keeps hold of a file.
func (s *server) open(r wire.FileRequest) (*os.File, error) {
	f, attr, err := s.find(r, r.Flags&unix.O_ACCMODE != unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	kind := attr.Mode & unix.S_IFMT
	// A directory's handle would go on listing it after it has left the folder.
	if r.Flags == unix.O_PATH && kind != unix.S_IFDIR {
		return f, nil
	}
	defer f.Close()
	if kind != unix.S_IFREG {
		return nil, unix.EACCES
	}
	return reopen(f, int(r.Flags&openFlags))
}

func (s *server) create(r wire.FileRequest) (*os.File, error) {
	dir, name, err := s.parent(r.Path, writing)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	mode := withoutSetID(r.Mode &^ unix.S_IFMT)
	f, err := openAt(int(dir.Fd()), name, int(r.Flags&openFlags)|unix.O_CREAT|unix.O_EXCL, mode)
	if err == nil {
		_ = unix.Fchmod(int(f.Fd()), mode) // apply the guest's umask, and not the host's
	}
	return f, err
}

func (s *server) read(r wire.FileRequest, reply *wire.FileReply) error {
	f := s.handles[r.Handle]
	if f == nil {
		return unix.EBADF
	}
	if r.Size < 0 || r.Size > wire.MaxFileData {
		return unix.EINVAL
	}
	data := s.scratch(int(r.Size))
	n, err := unix.Pread(int(f.Fd()), data, r.Offset)
	reply.Data = data[:max(n, 0)]
	return err
}

func (s *server) write(r wire.FileRequest, reply *wire.FileReply) error {
	f := s.handles[r.Handle]
	if f == nil {
		return unix.EBADF
	}
	n, err := unix.Pwrite(int(f.Fd()), r.Data, r.Offset)
	if reply.Value = uint64(n); err == nil {
		reply.Attr, _ = s.stat(f, "") // the data is written in any case
	}
	return err
}
