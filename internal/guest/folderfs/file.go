package folderfs

import (
	"context"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/sandbox/sandbox/internal/wire"
)

// file is an open file. After a reconnection it is reopened by its name.
type file struct {
	node  *node
	flags uint32
	// hasLostLock is set by lockTable.reclaim.
	hasLostLock atomic.Bool

	mu      sync.Mutex
	session *session // of handle
	handle  uint64
	closed  bool
}

var (
	_ interface {
		fs.NodeOpener
		fs.NodeCreater
		fs.NodeOpendirHandler
	} = (*node)(nil)
	_ interface {
		fs.FileReader
		fs.FileWriter
		fs.FileFsyncer
		fs.FileFlusher
		fs.FileReleaser
	} = (*file)(nil)
)

func newFile(flags uint32) *file {
	// The kernel writes a mapping's pages through any file that can be mapped,
	// and those writes must land where they are aimed.
	if flags&syscall.O_ACCMODE != syscall.O_WRONLY {
		flags &^= syscall.O_APPEND
	}
	return &file{flags: flags}
}

// closeFlags decides whether each close of f waits for this server, to end the closer's locks.
// Most files are only read and never locked, so a reader's locks end with its last close instead.
// Init's own files never wait: its child closes them on the way to exec, and until then nothing runs in init.
func (f *file) closeFlags(ctx context.Context) uint32 {
	if f.flags&syscall.O_ACCMODE == syscall.O_RDONLY && !f.node.isLocked.Load() {
		return fuse.FOPEN_NOFLUSH
	}
	if caller, ok := fuse.FromContext(ctx); !ok || syscall.Tgkill(os.Getpid(), int(caller.Pid), 0) == nil {
		return fuse.FOPEN_NOFLUSH
	}
	return 0
}

// open is called with f.mu held, or before f is shared.
func (f *file) open(s *session) (wire.FileReply, syscall.Errno) {
	reply, errno := f.node.askOn(s, wire.FileArgs{Op: wire.OpOpen, Flags: f.flags})
	if errno == 0 {
		f.session, f.handle = s, reply.Value
	}
	return reply, errno
}

func (f *file) ask(r wire.FileRequest, into []byte) (wire.FileReply, syscall.Errno) {
	return f.node.fs.host.do(func(s *session) (wire.FileReply, syscall.Errno) { return f.askOn(s, r, into) })
}

func (f *file) askOn(s *session, r wire.FileRequest, into []byte) (reply wire.FileReply, errno syscall.Errno) {
	f.mu.Lock()
	switch {
	case f.closed:
		errno = syscall.ESTALE
	case f.hasLostLock.Load():
		errno = syscall.EIO
	case f.session != s:
		_, errno = f.open(s)
	}
	r.Handle = f.handle
	f.mu.Unlock()
	if errno != 0 {
		return reply, errno
	}
	if reply, errno = s.ask(r, into); reply.Attr.Mode != 0 {
		f.node.lastChange.Store(reply.Attr.Mtime.Nano())
	}
	return reply, errno
}

// Open shows the file as it is on the host now, whatever the kernel has cached.
func (n *node) Open(ctx context.Context, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	f := newFile(flags)
	f.node = n
	reply, errno := n.fs.host.do(f.open)
	if errno != 0 {
		return nil, 0, errno
	}
	same := func(a wire.Attr) bool { return a.Size == reply.Attr.Size && a.Ctime == reply.Attr.Ctime }
	n.mu.Lock()
	keepAttr, keepContents := same(n.attr), same(n.cached)
	n.cached, n.files = reply.Attr, append(n.files, f)
	n.mu.Unlock()
	if !keepAttr {
		n.forgetAttr()
	}
	if keepContents {
		return f, f.closeFlags(ctx) | fuse.FOPEN_KEEP_CACHE, 0
	}
	return f, f.closeFlags(ctx), 0
}

func (n *node) Create(ctx context.Context, name string, flags, mode uint32, out *fuse.EntryOut) (*fs.Inode, fs.FileHandle, uint32, syscall.Errno) {
	at, errno := n.childPath(name)
	if errno != 0 {
		return nil, nil, 0, errno
	}
	defer n.fs.changes.Add(1)
	f := newFile(flags)
	reply, errno := n.fs.host.do(func(s *session) (wire.FileReply, syscall.Errno) {
		f.session = s
		return s.ask(wire.FileRequest{FileArgs: wire.FileArgs{Op: wire.OpCreate, Flags: f.flags, Mode: mode}, Path: at}, nil)
	})
	if errno == syscall.EEXIST && flags&syscall.O_EXCL == 0 {
		errno = syscall.ESTALE // the host has just made it: the kernel will look again
	}
	if errno != 0 {
		return nil, nil, 0, errno
	}
	child := n.newChild(ctx, name, reply.Attr, out)
	f.node, f.handle = child.Operations().(*node), reply.Value
	f.node.files = []*file{f}
	return child, f, f.closeFlags(ctx), 0
}

func (f *file) Read(_ context.Context, into []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	reply, errno := f.ask(wire.FileRequest{FileArgs: wire.FileArgs{Op: wire.OpRead, Offset: offset, Size: int64(len(into))}}, into)
	return fuse.ReadResultData(reply.Data), errno
}

func (f *file) Write(_ context.Context, data []byte, offset int64) (uint32, syscall.Errno) {
	defer f.node.fs.changes.Add(1)
	reply, errno := f.ask(wire.FileRequest{FileArgs: wire.FileArgs{Op: wire.OpWrite, Offset: offset}, Data: data}, nil)
	return uint32(reply.Value), errno
}

func (f *file) Fsync(context.Context, uint32) syscall.Errno {
	_, errno := f.ask(wire.FileRequest{FileArgs: wire.FileArgs{Op: wire.OpSync}}, nil)
	return errno
}

func (f *file) Release(context.Context) syscall.Errno {
	f.node.unlock(func(_ owner, h *holder) bool { return h.via == f })
	f.node.mu.Lock()
	// askOpen may be reading the old slice.
	f.node.files = slices.DeleteFunc(slices.Clone(f.node.files), func(other *file) bool { return other == f })
	f.node.mu.Unlock()
	f.close()
	return 0
}

func (f *file) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	// If the session has ended, the host has already closed its handles.
	_, _ = f.session.ask(wire.FileRequest{FileArgs: wire.FileArgs{Op: wire.OpClose, Handle: f.handle}}, nil)
}
