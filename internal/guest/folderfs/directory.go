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

// child returns the node for a name that the host has described.
func (n *node) child(ctx context.Context, name string, a wire.Attr, out *fuse.EntryOut) *fs.Inode {
	id := fs.StableAttr{Mode: a.Mode & unix.S_IFMT, Ino: a.ID.Inode, Gen: a.ID.Birth}
	child := n.GetChild(name)
	if child == nil || child.StableAttr() != id {
		child = n.NewInode(ctx, &node{fs: n.fs}, id)
	}
	child.Operations().(*node).report(a, &out.Attr)
	return child
}

func (n *node) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	at, errno := n.childPath(name)
	if errno != 0 {
		return nil, errno
	}
	reply, errno := n.fs.host.ask(wire.FileRequest{FileArgs: wire.FileArgs{Op: wire.OpStat}, Path: at})
	if errno == syscall.ENOENT {
		n.RmChild(name)
		n.fs.cache.note(n, name)
	}
	if errno != 0 {
		return nil, errno
	}
	return n.child(ctx, name, reply.Attr, out), 0
}

// change sends a request that modifies a name in n.
func (n *node) change(name string, args wire.FileArgs, data string) (wire.FileReply, syscall.Errno) {
	at, errno := n.childPath(name)
	if errno != 0 {
		return wire.FileReply{}, errno
	}
	defer n.fs.cache.changes.Add(1)
	return n.fs.host.ask(wire.FileRequest{FileArgs: args, Path: at, Data: []byte(data)})
}

func (n *node) make(ctx context.Context, name string, mode uint32, target string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	reply, errno := n.change(name, wire.FileArgs{Op: wire.OpMake, Mode: mode}, target)
	if errno != 0 {
		return nil, errno
	}
	return n.child(ctx, name, reply.Attr, out), 0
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
	target.(*node).report(reply.Attr, &out.Attr)
	return target.EmbeddedInode(), 0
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
	return errno
}
