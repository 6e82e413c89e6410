package folderfs

import (
	"context"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/sandbox/sandbox/internal/wire"
)

// stage answers the requests of the thread that replays events. It shows that thread the files as they were
// before each event, and lets its changes succeed without asking the host. No answer may be cached, so every
// other thread goes on seeing what the host has.
type stage struct {
	// thread is zero between two replays.
	thread atomic.Uint32
	// roles are the names that the current system call is about.
	roles     atomic.Pointer[[]*role]
	lastGhost atomic.Uint64
}

// role is what a system call is to find at a place: a node, a ghost, or nothing.
type role struct {
	place
	node  *node
	ghost ghost
	// isPlayed says that the kernel has asked for it.
	isPlayed atomic.Bool
}

// ghost is the ID of a made-up node, which stands in for a file that the kernel does not know. It is odd for a
// directory. go-fuse never learns of ghosts, and counts its own IDs up from 1.
type ghost uint64

const (
	firstGhost ghost = 1 << 62
	// elsewhereGhost is the directory that a file comes from or goes to if a rename has one end in no watched directory.
	elsewhereGhost = firstGhost + 1
	elsewhereName  = ".sandbox-elsewhere"
	// errGhost is not a kernel errno. It has staged answer a lookup with the ghost in the attributes' Ino.
	errGhost = errLost + 1
)

// elsewhere is the one place in elsewhereGhost.
var elsewhere = place{name: "file"}

func isGhost(id uint64) bool { return ghost(id)&^(firstGhost-1) == firstGhost }

func (g ghost) describe(out *fuse.Attr) {
	if *out = (fuse.Attr{Ino: uint64(g), Mode: syscall.S_IFREG | 0o666, Nlink: 1}); g&1 != 0 {
		out.Mode = syscall.S_IFDIR | 0o777
	}
}

func (g ghost) enter(out *fuse.EntryOut) fuse.Status {
	*out = fuse.EntryOut{NodeId: uint64(g)}
	g.describe(&out.Attr)
	return fuse.OK
}

func (s *stage) newGhost(isDir bool) ghost {
	g := firstGhost + ghost(2*s.lastGhost.Add(1))
	if isDir {
		g++
	}
	return g
}

// cast returns the role of a file that exists. A ghost takes it if n is nil.
func (s *stage) cast(p place, isDir bool, n *node) *role {
	if n != nil {
		return &role{place: p, node: n}
	}
	return &role{place: p, ghost: s.newGhost(isDir)}
}

func (s *stage) perform(call func() error, roles ...*role) error {
	s.roles.Store(&roles)
	defer s.roles.Store(nil)
	return call()
}

func (s *stage) currentRoles() []*role {
	if roles := s.roles.Load(); roles != nil {
		return *roles
	}
	return nil
}

// play returns the role at p, or nil.
func (s *stage) play(p place) *role {
	for _, r := range s.currentRoles() {
		if r.place == p {
			r.isPlayed.Store(true)
			return r
		}
	}
	return nil
}

// verdict lets a removal or a rename succeed, unless the kernel has taken a name from its cache, which may lead
// to a newer file. ESTALE makes it ask.
func (s *stage) verdict() fuse.Status {
	if slices.ContainsFunc(s.currentRoles(), func(r *role) bool { return !r.isPlayed.Load() }) {
		return fuse.Status(syscall.ESTALE)
	}
	return fuse.OK
}

func (s *stage) has(thread uint32) bool { return thread != 0 && thread == s.thread.Load() }

func (s *stage) hasCaller(ctx context.Context) bool {
	caller, ok := fuse.FromContext(ctx)
	return ok && s.has(caller.Pid)
}

// lookUp is node.Lookup for the stage's thread.
func (s *stage) lookUp(p place, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	r := s.play(p)
	switch {
	case r != nil:
	case p.dir.IsRoot() && p.name == elsewhereName:
		r = &role{ghost: elsewhereGhost}
	default:
		r = &role{node: p.known(true)}
	}
	switch {
	case r.node != nil:
		r.node.recall(&out.Attr)
		return &r.node.Inode, 0
	case r.ghost != 0:
		out.Ino = uint64(r.ghost)
		return nil, errGhost
	default:
		return nil, syscall.ENOENT
	}
}

// recall describes n, even if the host no longer has it. A file's size must be current, or the kernel would drop its pages.
func (n *node) recall(out *fuse.Attr) {
	n.mu.Lock()
	a := n.attr
	n.mu.Unlock()
	if !n.IsDir() || a.Mode == 0 {
		if reply, errno := n.askOpen(wire.FileArgs{Op: wire.OpStat}); errno == 0 {
			a = reply.Attr
		}
	}
	n.describe(a, out)
}

// admitsGhost reports whether a request about a ghost is one that staged handles. go-fuse would panic on any.
func (s *stage) admitsGhost(op, thread uint32) bool {
	return op == opForget || s.has(thread) && slices.Contains([]uint32{opLookup, opGetattr, opSetattr, opRename, opOpen}, op)
}

// staged passes on all requests but those of the stage's thread that would change something or concern a ghost.
type staged struct {
	fuse.RawFileSystem
	*stage
}

func (s staged) Forget(id, count uint64) {
	if !isGhost(id) {
		s.RawFileSystem.Forget(id, count)
	}
}

func (s staged) Lookup(cancel <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	if isGhost(in.NodeId) {
		if r := s.play(elsewhere); r != nil && r.ghost != 0 {
			return r.ghost.enter(out)
		}
		return fuse.ENOENT
	}
	status := s.RawFileSystem.Lookup(cancel, in, name, out)
	if status == fuse.Status(errGhost) {
		return ghost(out.Ino).enter(out)
	}
	return status
}

func (s staged) GetAttr(cancel <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	if isGhost(in.NodeId) {
		ghost(in.NodeId).describe(&out.Attr)
		return fuse.OK
	}
	return s.RawFileSystem.GetAttr(cancel, in, out)
}

func (s staged) SetAttr(cancel <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	if s.has(in.Pid) {
		return s.GetAttr(cancel, &fuse.GetAttrIn{InHeader: in.InHeader}, out)
	}
	return s.RawFileSystem.SetAttr(cancel, in, out)
}

func (s staged) Open(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	if s.has(in.Pid) {
		out.OpenFlags = fuse.FOPEN_NOFLUSH | fuse.FOPEN_KEEP_CACHE
		return fuse.OK
	}
	return s.RawFileSystem.Open(cancel, in, out)
}

func (s staged) Mknod(cancel <-chan struct{}, in *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	if s.has(in.Pid) {
		return s.newGhost(false).enter(out)
	}
	return s.RawFileSystem.Mknod(cancel, in, name, out)
}

func (s staged) Mkdir(cancel <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	if s.has(in.Pid) {
		return s.newGhost(true).enter(out)
	}
	return s.RawFileSystem.Mkdir(cancel, in, name, out)
}

func (s staged) Unlink(cancel <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	if s.has(in.Pid) {
		return s.verdict()
	}
	return s.RawFileSystem.Unlink(cancel, in, name)
}

func (s staged) Rmdir(cancel <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	if s.has(in.Pid) {
		return s.verdict()
	}
	return s.RawFileSystem.Rmdir(cancel, in, name)
}

func (s staged) Rename(cancel <-chan struct{}, in *fuse.RenameIn, from, to string) fuse.Status {
	switch {
	case s.has(in.Pid):
		return s.verdict()
	case isGhost(in.Newdir):
		return fuse.Status(syscall.ESTALE)
	}
	return s.RawFileSystem.Rename(cancel, in, from, to)
}

func (s staged) Link(cancel <-chan struct{}, in *fuse.LinkIn, name string, out *fuse.EntryOut) fuse.Status {
	if isGhost(in.Oldnodeid) {
		return fuse.Status(syscall.ESTALE)
	}
	return s.RawFileSystem.Link(cancel, in, name, out)
}
