package folderfs

import (
	"context"
	"encoding/binary"
	"sync"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/sandbox/sandbox/internal/wire"
)

// A process that waits for a lock asks again after a pause, which doubles up to the longest.
const firstLockPause, longestLockPause = time.Millisecond, 50 * time.Millisecond

var (
	lockAll   = wire.Lock{Last: wire.EndOfFile, Type: syscall.F_WRLCK}
	unlockAll = wire.Lock{Last: wire.EndOfFile, Type: syscall.F_UNLCK}
)

// lockTable has the locks that the guest's processes hold. Each is also held on the host, where it
// keeps out the host's programs and other guests.
type lockTable struct {
	// mu is taken only inside host.do, so that nothing holds it while waiting for a session.
	mu    sync.Mutex
	files map[*node]map[owner]*holder
}

// owner is the kernel's name for a process or an open file, with the kind of its locks.
type owner struct {
	id    uint64
	flags uint32 // wire.LockFlock or none
}

// holder is one owner's locks on one file.
type holder struct {
	locks wire.Locks
	pid   uint32
	// via is the file through which the owner took its first lock.
	via *file
	// onHost holds the locks on the host. It is nil if the guard of a WAL index stands for them.
	onHost *file
}

var _ interface {
	fs.FileGetlker
	fs.FileSetlker
	fs.FileSetlkwer
} = (*file)(nil)

func fromKernel(l *fuse.FileLock) wire.Lock {
	return wire.Lock{First: int64(l.Start), Last: int64(l.End), Type: int64(l.Typ)}
}

// withLocks runs do on the holders of n's locks, which it may change.
func (n *node) withLocks(do func(*session, map[owner]*holder) syscall.Errno) syscall.Errno {
	t := &n.fs.locks
	_, errno := n.fs.host.do(func(s *session) (wire.FileReply, syscall.Errno) {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.files[n] == nil {
			t.files[n] = map[owner]*holder{}
		}
		errno := do(s, t.files[n])
		if n.isLocked.Store(len(t.files[n]) > 0); len(t.files[n]) == 0 {
			delete(t.files, n)
		}
		return wire.FileReply{}, errno
	})
	return errno
}

// obstacle returns a lock of another of the guest's owners that keeps who from setting l.
func obstacle(holders map[owner]*holder, who owner, l wire.Lock) (_ wire.Lock, pid uint32, found bool) {
	for other, h := range holders {
		if in, ok := h.locks.Excluding(l); ok && other != who && other.flags == who.flags && other != guard {
			return in, h.pid, true
		}
	}
	return unlockAll, 0, false
}

func (f *file) Getlk(_ context.Context, id uint64, lock *fuse.FileLock, _ uint32, out *fuse.FileLock) syscall.Errno {
	who, l := owner{id: id}, fromKernel(lock)
	return f.node.withLocks(func(s *session, holders map[owner]*holder) syscall.Errno {
		in, pid, found := obstacle(holders, who, l)
		if !found && holders[guard] == nil {
			asker := f
			if h := holders[who]; h != nil {
				asker = h.onHost // its own locks are not in its way
			}
			reply, errno := asker.askOn(s, wire.FileRequest{FileArgs: l.Args(wire.LockTest)}, nil)
			if errno != 0 {
				return errno
			}
			if _, err := binary.Decode(reply.Data, binary.LittleEndian, &in); err != nil {
				return syscall.EIO
			}
		}
		*out = fuse.FileLock{Start: uint64(in.First), End: uint64(in.Last), Typ: uint32(in.Type), Pid: pid}
		return 0
	})
}

// Setlk makes the file's cache true when it takes a lock, and writes out what a mapping has
// changed before it gives one up.
func (f *file) Setlk(_ context.Context, id uint64, lock *fuse.FileLock, flags uint32) syscall.Errno {
	n, who, l := f.node, owner{id: id}, fromKernel(lock)
	if flags&fuse.LK_FLOCK != 0 {
		who.flags = wire.LockFlock
	}
	if l.Type != syscall.F_WRLCK && n.isLocked.Load() && !n.isGuarded.Load() {
		n.forgetContents()
	}
	var isFirst, wasGuarded bool
	errno := n.withLocks(func(s *session, holders map[owner]*holder) syscall.Errno {
		isFirst, wasGuarded = holders[who] == nil, holders[guard] != nil
		if _, _, found := obstacle(holders, who, l); found {
			return syscall.EAGAIN
		}
		if isFirst && l.Type == syscall.F_UNLCK {
			return 0
		}
		errno := f.setLock(s, holders, who, l)
		if errno == 0 && lock.Pid != 0 && holders[who] != nil {
			holders[who].pid = lock.Pid
		}
		return errno
	})
	if errno == 0 && l.Type != syscall.F_UNLCK && !wasGuarded {
		n.catchUp(isFirst)
	}
	return errno
}

// Setlkw does not wait on the host, which answers one request at a time.
func (f *file) Setlkw(ctx context.Context, id uint64, lock *fuse.FileLock, flags uint32) syscall.Errno {
	for pause := firstLockPause; ; pause = min(2*pause, longestLockPause) {
		if errno := f.Setlk(ctx, id, lock, flags); errno != syscall.EAGAIN {
			return errno
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return syscall.EINTR
		}
	}
}

func (f *file) setLock(s *session, holders map[owner]*holder, who owner, l wire.Lock) (errno syscall.Errno) {
	h := holders[who]
	if h == nil {
		h = &holder{via: f}
		switch {
		case who.flags == wire.LockFlock:
			h.onHost = f
		case who == guard || !f.needsGuard(holders):
			h.onHost, errno = f.describeAgain(s)
		case holders[guard] == nil:
			errno = f.setLock(s, holders, guard, lockAll)
		}
		if errno != 0 {
			return errno
		}
		holders[who] = h
	}
	if h.onHost != nil {
		_, errno = h.onHost.askOn(s, wire.FileRequest{FileArgs: l.Args(who.flags)}, nil)
	}
	if errno == 0 {
		h.locks = h.locks.With(l)
	} else if errno == syscall.EAGAIN && who.flags == wire.LockFlock {
		h.locks = nil // flock gives up the old lock before it tries for the new
	}
	if len(h.locks) == 0 {
		f.node.dropHolder(s, holders, who)
	}
	f.node.isGuarded.Store(holders[guard] != nil)
	return errno
}

// describeAgain opens f once more on the host. Processes that share an open file have locks of their
// own, and one process has the same locks through all of its open files, whatever their modes.
func (f *file) describeAgain(s *session) (*file, syscall.Errno) {
	for _, flags := range []uint32{syscall.O_RDWR, f.flags & syscall.O_ACCMODE} {
		switch reply, errno := f.askOn(s, wire.FileRequest{FileArgs: wire.FileArgs{Op: wire.OpOpen, Flags: flags}}, nil); errno {
		case 0:
			return &file{node: f.node, flags: flags, session: s, handle: reply.Value}, 0
		case errLost, syscall.EIO:
			return nil, errno
		case syscall.ENFILE:
			return nil, syscall.ENOLCK
		}
	}
	return f, 0 // its mode no longer lets it be opened
}

// dropHolder ends the locks of who. If the session has ended, the host has already done that.
func (n *node) dropHolder(s *session, holders map[owner]*holder, who owner) {
	switch h := holders[who]; {
	case h.onHost == nil:
	case h.onHost != h.via:
		h.onHost.close()
	case len(h.locks) > 0:
		_, _ = h.onHost.askOn(s, wire.FileRequest{FileArgs: unlockAll.Args(who.flags)}, nil)
	}
	delete(holders, who)
	if who != guard && holders[guard] != nil && !isGuardInUse(holders) {
		n.dropHolder(s, holders, guard)
		n.isGuarded.Store(false)
	}
}

// unlock ends the locks of the holders that match.
func (n *node) unlock(matches func(owner, *holder) bool) {
	if !n.isLocked.Load() {
		return
	}
	_ = n.withLocks(func(s *session, holders map[owner]*holder) syscall.Errno {
		for who, h := range holders {
			if who != guard && matches(who, h) {
				n.dropHolder(s, holders, who)
			}
		}
		return 0
	})
}

// catchUp shows the taker of a lock what the last holder has done. Times are too coarse to tell
// whether that is anything. The names beside the file matter too: one may be a journal.
func (n *node) catchUp(withNeighbours bool) {
	n.fs.changes.Add(1)
	n.forgetContents()
	for _, part := range n.restOfDatabase() {
		part.forgetContents()
	}
	if _, dir := n.Parent(); withNeighbours && dir != nil {
		n.fs.cache.checkDir(dir.Operations().(*node))
	}
}

// reclaim takes the locks again in a new session, before any other request is sent there. If a
// lock is taken, or its file has changed meanwhile, the holder's file fails from then on: it
// would otherwise write over the work of others.
func (t *lockTable) reclaim(s *session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for n, holders := range t.files {
		if n.reclaim(s, holders) {
			continue
		}
		if hasWriter(holders) {
			n.killUsers()
		}
		n.mu.Lock()
		for _, f := range n.files {
			f.hasLostLock.Store(true)
		}
		n.mu.Unlock()
		for who := range holders {
			n.dropHolder(s, holders, who)
		}
		delete(t.files, n)
		n.isLocked.Store(false)
		n.isGuarded.Store(false)
	}
}

func (n *node) reclaim(s *session, holders map[owner]*holder) bool {
	before := n.lastChange.Load()
	for who, h := range holders {
		for _, l := range h.locks {
			if h.onHost == nil {
				break
			}
			reply, errno := h.onHost.askOn(s, wire.FileRequest{FileArgs: l.Args(who.flags)}, nil)
			if errno != 0 || reply.Attr.Mtime.Nano() != before {
				return errno == errLost // then the next session tries
			}
		}
	}
	return true
}

// closingUnlocks ends a process's locks on a file when it closes the file. go-fuse's tree is not
// told which process that is.
type closingUnlocks struct {
	fuse.RawFileSystem
	fs *filesystem
}

func (c closingUnlocks) Flush(cancel <-chan struct{}, in *fuse.FlushIn) fuse.Status {
	c.fs.closers.Store(cancel, owner{id: in.LockOwner})
	defer c.fs.closers.Delete(cancel)
	return c.RawFileSystem.Flush(cancel, in)
}

// Flush implements fs.FileFlusher.
func (f *file) Flush(ctx context.Context) syscall.Errno {
	closer, _ := f.node.fs.closers.Load(ctx.Done())
	f.node.unlock(func(who owner, _ *holder) bool { return who == closer })
	return 0
}
