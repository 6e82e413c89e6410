package folder

import (
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

// maxLocks bounds the locked ranges in one folder, since each takes memory of the host's kernel.
const maxLocks = 4096

// lock never waits, because that would hold up every other request. Each lock belongs to its
// handle's open file description, so it ends with the handle, and with this process.
func (s *server) lock(r wire.FileRequest, reply *wire.FileReply) (err error) {
	f, l := s.handles[r.Handle], r.Lock()
	if f == nil {
		return unix.EBADF
	}
	how, ok := map[int64]int{unix.F_RDLCK: unix.LOCK_SH, unix.F_WRLCK: unix.LOCK_EX, unix.F_UNLCK: unix.LOCK_UN}[l.Type]
	if !ok || l.First < 0 || l.Last < l.First {
		return unix.EINVAL
	}
	switch r.Flags {
	case wire.LockFlock:
		err = unix.Flock(int(f.Fd()), how|unix.LOCK_NB)
	case wire.LockTest:
		reply.Data, err = findObstacle(f.Fd(), l)
	default:
		err = s.lockRange(r.Handle, l)
	}
	if err == nil {
		reply.Attr, err = s.stat(f, "")
	}
	return err
}

func (s *server) lockRange(handle uint64, l wire.Lock) error {
	now := s.locks[handle].With(l)
	count := s.lockCount + len(now) - len(s.locks[handle])
	if count > maxLocks {
		return unix.ENOLCK
	}
	err := unix.FcntlFlock(s.handles[handle].Fd(), unix.F_OFD_SETLK, forKernel(l))
	if errors.Is(err, unix.EACCES) {
		return unix.EAGAIN // some filesystems report a conflict so
	}
	if err == nil {
		s.locks[handle], s.lockCount = now, count
	}
	return err
}

// findObstacle returns the encoded lock that is in the way of l. It leaves out the holder's PID.
func findObstacle(fd uintptr, l wire.Lock) ([]byte, error) {
	found := forKernel(l)
	if err := unix.FcntlFlock(fd, unix.F_OFD_GETLK, found); err != nil {
		return nil, err
	}
	obstacle := wire.Lock{First: found.Start, Last: wire.EndOfFile, Type: int64(found.Type)}
	if found.Len != 0 {
		obstacle.Last = found.Start + found.Len - 1
	}
	return binary.Append(nil, binary.LittleEndian, obstacle)
}

func forKernel(l wire.Lock) *unix.Flock_t {
	lock := &unix.Flock_t{Type: int16(l.Type), Start: l.First}
	if l.Last != wire.EndOfFile {
		lock.Len = l.Last - l.First + 1
	}
	return lock
}
