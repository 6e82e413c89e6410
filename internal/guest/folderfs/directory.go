package folderfs

import (
	"context"
	"path"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

var _ interface {
	fs.NodeLookuper
	fs.NodeOnForgetter
	fs.NodeMkdirer
	fs.NodeMknoder
	fs.NodeSymlinker
	fs.NodeLinker
	fs.NodeUnlinker
	fs.NodeRmdirer
	fs.NodeRenamer
} = (*node)(nil)

func (n *node) childPath(name string) (string, syscall.Errno) {
	dir, errno := n.path()
	if errno == syscall.ESTALE {
		errno = syscall.ENOENT // as in any directory that was removed
	}
	return path.Join(dir, name), errno
}

func identity(a wire.Attr) fs.StableAttr {
	return fs.StableAttr{Mode: a.Mode & unix.S_IFMT, Ino: a.ID.Inode, Gen: a.ID.Birth}
}

// child returns the node for a name that the host has described. If the file has a node under
// another name, go-fuse would give the kernel that one, so the lease must be for that one too.
func (n *node) child(ctx context.Context, name string, a wire.Attr, out *fuse.EntryOut) *fs.Inode {
	if child := n.GetChild(name); child != nil && child.StableAttr() == identity(a) {
		return n.reportChild(name, child.Operations().(*node), a, out)
	}
	if known, ok := n.fs.nodes.Load(identity(a)); ok {
		return n.reportChild(name, known.(*node), a, out)
	}
	return n.newChild(ctx, name, a, out)
}

// newChild is child for a file that has just been made, perhaps with the number of a deleted one.
func (n *node) newChild(ctx context.Context, name string, a wire.Attr, out *fuse.EntryOut) *fs.Inode {
	child := &node{fs: n.fs}
	n.NewInode(ctx, child, identity(a))
	n.fs.nodes.Store(identity(a), child)
	return n.reportChild(name, child, a, out)
}

func (n *node) reportChild(name string, child *node, a wire.Attr, out *fuse.EntryOut) *fs.Inode {
	if child.describe(a, &out.Attr); child.IsDir() {
		n.fs.watches.want(n, name, child)
	}
	timeout := n.fs.cache.grant(n, subject{name, child}, a.Stamp())
	// A pinned file opens even after it is replaced, so each call must look its name up.
	if n.fs.pins.on(a.ID) == nil {
		out.SetEntryTimeout(timeout)
	}
	out.SetAttrTimeout(timeout)
	return &child.Inode
}

// OnForget implements fs.NodeOnForgetter.
func (n *node) OnForget() {
	n.fs.nodes.CompareAndDelete(n.StableAttr(), n)
	n.fs.watches.forget(n)
}

func (n *node) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	if n.fs.stage.hasCaller(ctx) {
		return n.fs.stage.lookUp(place{n, name}, out)
	}
	at, errno := n.childPath(name)
	if errno != 0 {
		return nil, errno
	}
	if r := n.fs.pins.retryOf(ctx, at); r != nil {
		if a, errno := n.fs.pin(at, r); errno == 0 {
			return n.child(ctx, name, a, out), 0
		}
	} else if a, ok := n.ahead.take(n, name); ok {
		return n.child(ctx, name, a, out), 0
	}
	reply, errno := n.fs.host.ask(wire.FileRequest{FileArgs: wire.FileArgs{Op: wire.OpStat}, Path: at})
	if errno == syscall.ENOENT {
		n.RmChild(name)
		out.SetEntryTimeout(n.fs.cache.grant(n, subject{name: name}, wire.Attr{}.Stamp()))
	}
	if errno != 0 {
		return nil, errno
	}
	n.ahead.noteFound()
	return n.child(ctx, name, reply.Attr, out), 0
}

// change sends a request that modifies a name in n.
func (n *node) change(name string, args wire.FileArgs, data string) (wire.FileReply, syscall.Errno) {
	at, errno := n.childPath(name)
	if errno != 0 {
		return wire.FileReply{}, errno
	}
	defer n.fs.changes.Add(1)
	return n.fs.host.ask(wire.FileRequest{FileArgs: args, Path: at, Data: []byte(data)})
}

func (n *node) make(ctx context.Context, name string, mode uint32, target string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	reply, errno := n.change(name, wire.FileArgs{Op: wire.OpMake, Mode: mode}, target)
	if errno != 0 {
		return nil, errno
	}
	return n.newChild(ctx, name, reply.Attr, out), 0
}

func (n *node) Mkdir(ctx context.Context, name string, mode uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.make(ctx, name, unix.S_IFDIR|mode, "", out)
}

func (n *node) Mknod(ctx context.Context, name string, mode, _ uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.make(ctx, name, mode, "", out)
}

func (n *node) Symlink(ctx context.Context, target, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.make(ctx, name, unix.S_IFLNK, target, out)
}

func (n *node) Link(_ context.Context, target fs.InodeEmbedder, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	to, errno := n.childPath(name)
	if errno != 0 {
		return nil, errno
	}
	from, dir := target.EmbeddedInode().Parent()
	if dir == nil {
		return nil, syscall.ENOENT
	}
	reply, errno := dir.Operations().(*node).change(from, wire.FileArgs{Op: wire.OpLink}, to)
	if errno != 0 {
		return nil, errno
	}
	return n.reportChild(name, target.(*node), reply.Attr, out), 0
}

func (n *node) Unlink(_ context.Context, name string) syscall.Errno { return n.remove(name, 0) }

func (n *node) Rmdir(_ context.Context, name string) syscall.Errno {
	return n.remove(name, unix.AT_REMOVEDIR)
}

func (n *node) remove(name string, flags uint32) syscall.Errno {
	_, errno := n.change(name, wire.FileArgs{Op: wire.OpRemove, Flags: flags}, "")
	return errno
}

func (n *node) Rename(_ context.Context, name string, dir fs.InodeEmbedder, newName string, flags uint32) syscall.Errno {
	to, errno := dir.(*node).childPath(newName)
	if errno == 0 {
		_, errno = n.change(name, wire.FileArgs{Op: wire.OpRename, Flags: flags}, to)
	}
	if errno == 0 {
		// The kernel moves a name's timeout along with it, so the new name needs a lease.
		n.fs.cache.grant(dir.(*node), subject{name: newName}, doubtful)
		if flags&unix.RENAME_EXCHANGE != 0 {
			n.fs.cache.grant(n, subject{name: name}, doubtful)
		}
	}
	return errno
}

// cachedMisses turns a failed Lookup into the answer that the kernel caches for a missing name.
// go-fuse does that only with one timeout for all.
type cachedMisses struct{ fuse.RawFileSystem }

func (c cachedMisses) Lookup(cancel <-chan struct{}, header *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	status := c.RawFileSystem.Lookup(cancel, header, name, out)
	if status == fuse.ENOENT {
		return fuse.OK
	}
	return status
}
