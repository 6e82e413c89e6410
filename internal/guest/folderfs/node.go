package folderfs

import (
	"context"
	"encoding/binary"
	"path"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

// blockSize is the size of the buffers that programs will use for a file.
const blockSize = 128 << 10

// node is a file or a directory. Requests name it by its path, so a new supervisor needs no
// state about it.
type node struct {
	fs.Inode
	fs    *filesystem
	ahead lookahead
	// isLocked and isGuarded mirror the lockTable, so that most requests need not wait for it.
	isLocked, isGuarded atomic.Bool
	// lastChange is the latest time of modification that the host has reported, in nanoseconds.
	lastChange atomic.Int64

	mu     sync.Mutex
	attr   wire.Attr // as the kernel was last told
	cached wire.Attr // when the kernel last began to keep its contents
	files  []*file
}

var _ interface {
	fs.NodeGetattrer
	fs.NodeSetattrer
	fs.NodeReadlinker
	fs.NodeStatfser
} = (*node)(nil)

// path fails for a node that has lost its last name.
func (n *node) path() (string, syscall.Errno) {
	name := "."
	for at := &n.Inode; !at.IsRoot(); {
		var part string
		if part, at = at.Parent(); at == nil {
			return "", syscall.ESTALE
		}
		if name = path.Join(part, name); len(name) >= unix.PathMax {
			return "", syscall.ENAMETOOLONG
		}
	}
	return name, 0
}

func (n *node) hasName() bool {
	_, parent := n.Parent()
	return parent != nil || n.IsRoot()
}

// id is zero for the root, which is whatever the host shares.
func (n *node) id() wire.FileID {
	if n.IsRoot() {
		return wire.FileID{}
	}
	return wire.FileID{Inode: n.StableAttr().Ino, Birth: n.StableAttr().Gen}
}

// request returns a request that applies to exactly this node, and fails if another file has
// taken its path.
func (n *node) request(args wire.FileArgs) (wire.FileRequest, syscall.Errno) {
	args.ID = n.id()
	name, errno := n.path()
	return wire.FileRequest{FileArgs: args, Path: name}, errno
}

// askOn returns ESTALE if the host has moved or removed the node, which makes the kernel look
// the path up again, unless the node is pinned.
func (n *node) askOn(s *session, args wire.FileArgs) (reply wire.FileReply, errno syscall.Errno) {
	r, errno := n.request(args)
	if errno == 0 {
		reply, errno = s.ask(r, nil)
	}
	if errno == syscall.ENOENT {
		errno = syscall.ESTALE
	}
	if errno != syscall.ESTALE {
		return reply, errno
	}
	for _, p := range n.fs.pins.on(n.id()) {
		if args.Handle = p.handle; p.session == s {
			// EBADF says that the pin has just been dropped.
			if reply, errno = s.ask(wire.FileRequest{FileArgs: args}, nil); errno != syscall.EBADF {
				return reply, errno
			}
		}
	}
	return reply, syscall.ESTALE
}

func (n *node) ask(args wire.FileArgs) (wire.FileReply, syscall.Errno) {
	return n.fs.host.do(func(s *session) (wire.FileReply, syscall.Errno) { return n.askOn(s, args) })
}

// askOpen is ask that falls back on an open handle, the only way to reach a file that has been
// unlinked.
func (n *node) askOpen(args wire.FileArgs) (wire.FileReply, syscall.Errno) {
	reply, errno := n.ask(args)
	n.mu.Lock()
	files := n.files
	n.mu.Unlock()
	for i := 0; i < len(files) && errno == syscall.ESTALE; i++ {
		reply, errno = files[i].ask(wire.FileRequest{FileArgs: args}, nil)
	}
	return reply, errno
}

// report passes attributes on to the kernel, under a lease.
func (n *node) report(a wire.Attr, out *fuse.AttrOut) {
	n.describe(a, &out.Attr)
	if n.IsRoot() && n.fs.file != "" {
		out.Mode = syscall.S_IFDIR | 0o111 // the file's own mode decides who may use it
	}
	switch name, parent := n.Parent(); {
	case n.IsRoot():
		out.SetTimeout(n.fs.cache.grant(n, subject{".", n}, a.Stamp()))
	case parent != nil:
		out.SetTimeout(n.fs.cache.grant(parent.Operations().(*node), subject{name, n}, a.Stamp()))
	default:
		out.SetTimeout(shortLease) // it has no name to be checked by, and no new command can find it
	}
}

func (n *node) describe(a wire.Attr, out *fuse.Attr) {
	n.mu.Lock()
	n.attr = a
	n.mu.Unlock()
	n.lastChange.Store(a.Mtime.Nano())
	*out = fuse.Attr{
		Ino: n.StableAttr().Ino, Mode: a.Mode, Nlink: a.Links, Size: a.Size, Blocks: a.Blocks, Blksize: blockSize, Owner: n.fs.owner,
		Atime: uint64(a.Atime.Sec), Mtime: uint64(a.Mtime.Sec), Ctime: uint64(a.Ctime.Sec),
		Atimensec: uint32(a.Atime.Nsec), Mtimensec: uint32(a.Mtime.Nsec), Ctimensec: uint32(a.Ctime.Nsec),
	}
}

// forgetAttr invalidates the kernel's cached attributes. The negative offset keeps the cached
// contents.
func (n *node) forgetAttr() { _ = n.NotifyContent(-1, 0) }

// forgetContents invalidates a file's cached pages or a directory's listing too. The kernel first
// writes out the pages that a mapping has changed.
func (n *node) forgetContents() { _ = n.NotifyContent(0, 0) }

func (n *node) Getattr(ctx context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	if n.fs.stage.hasCaller(ctx) {
		n.recall(&out.Attr)
		return 0
	}
	reply, errno := n.askOpen(wire.FileArgs{Op: wire.OpStat})
	if errno == syscall.ESTALE && !n.hasName() {
		// A removed FIFO or directory can still be in use, without a handle.
		n.mu.Lock()
		reply.Attr, reply.Attr.Links, errno = n.attr, 0, 0
		n.mu.Unlock()
	}
	if errno == 0 {
		n.report(reply.Attr, out)
	}
	return errno
}

func (n *node) Setattr(_ context.Context, handle fs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	uid, setsUID := in.GetUID()
	gid, setsGID := in.GetGID()
	if setsUID && uid != n.fs.owner.Uid || setsGID && gid != n.fs.owner.Gid {
		return syscall.EPERM
	}
	when := func(set, now uint32, seconds uint64, nanoseconds uint32) syscall.Timespec {
		switch {
		case in.Valid&now != 0:
			return syscall.Timespec{Nsec: unix.UTIME_NOW} // by the clock that stamps writes
		case in.Valid&set != 0:
			return syscall.Timespec{Sec: int64(seconds), Nsec: int64(nanoseconds)}
		}
		return syscall.Timespec{Nsec: unix.UTIME_OMIT}
	}
	args := wire.FileArgs{
		Op: wire.OpSetAttr, Mode: in.Mode, Size: int64(in.Size),
		Atime: when(fuse.FATTR_ATIME, fuse.FATTR_ATIME_NOW, in.Atime, in.Atimensec),
		Mtime: when(fuse.FATTR_MTIME, fuse.FATTR_MTIME_NOW, in.Mtime, in.Mtimensec),
	}
	for valid, flag := range map[uint32]uint32{fuse.FATTR_MODE: wire.SetMode, fuse.FATTR_SIZE: wire.SetSize, fuse.FATTR_ATIME | fuse.FATTR_MTIME: wire.SetTimes} {
		if in.Valid&valid != 0 {
			args.Flags |= flag
		}
	}
	defer n.fs.changes.Add(1)
	var reply wire.FileReply
	var errno syscall.Errno
	if f, ok := handle.(*file); ok {
		reply, errno = f.ask(wire.FileRequest{FileArgs: args}, nil)
	} else {
		reply, errno = n.askOpen(args)
	}
	if errno == 0 {
		n.report(reply.Attr, out)
	}
	return errno
}

func (n *node) Readlink(context.Context) ([]byte, syscall.Errno) {
	reply, errno := n.ask(wire.FileArgs{Op: wire.OpReadlink})
	return reply.Data, errno
}

func (n *node) Statfs(_ context.Context, out *fuse.StatfsOut) syscall.Errno {
	reply, errno := n.fs.host.ask(wire.FileRequest{FileArgs: wire.FileArgs{Op: wire.OpStatFS}, Path: "."})
	var stat syscall.Statfs_t
	if _, err := binary.Decode(reply.Data, binary.LittleEndian, &stat); errno == 0 && err != nil {
		return syscall.EIO
	}
	out.FromStatfsT(&stat)
	return errno
}
