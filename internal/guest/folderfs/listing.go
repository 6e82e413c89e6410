package folderfs

import (
	"context"
	"slices"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/sandbox/sandbox/internal/wire"
)

// listing is an open directory. Its entries come with their attributes, so
// `ls -l` costs one trip to the host and not one for each file.
type listing struct {
	dir     *node
	entries []wire.Entry // nil until they are read
	next    int
	// read and changes say when the attributes were true.
	read    time.Time
	changes uint64
}

var _ interface {
	fs.FileReaddirenter
	fs.FileLookuper
	fs.FileSeekdirer
	fs.FileFsyncdirer
} = (*listing)(nil)

// OpendirHandle implements fs.NodeOpendirHandler.
func (n *node) OpendirHandle(context.Context, uint32) (fs.FileHandle, uint32, syscall.Errno) {
	return &listing{dir: n}, 0, 0
}

func (l *listing) load() syscall.Errno {
	l.changes = l.dir.fs.cache.changes.Load()
	entries := []wire.Entry{{Name: "."}, {Name: ".."}}
	for i, dir := range []*fs.Inode{&l.dir.Inode, l.dir.parentInode()} {
		entries[i].Mode, entries[i].ID.Inode = syscall.S_IFDIR, dir.StableAttr().Ino
	}
	for offset := int64(0); ; {
		reply, errno := l.dir.ask(wire.FileArgs{Op: wire.OpList, Offset: offset})
		if errno != 0 {
			return errno
		}
		batch, err := wire.ParseEntries(reply.Data)
		if err != nil {
			return syscall.EIO
		}
		entries = append(entries, batch...)
		if offset = int64(reply.Value); offset == 0 {
			l.entries, l.read = entries, time.Now()
			return 0
		}
	}
}

func (n *node) parentInode() *fs.Inode {
	if _, parent := n.Parent(); parent != nil {
		return parent
	}
	return &n.Inode
}

func (l *listing) Readdirent(context.Context) (*fuse.DirEntry, syscall.Errno) {
	if l.entries == nil {
		if errno := l.load(); errno != 0 {
			return nil, errno
		}
	}
	if l.next >= len(l.entries) {
		return nil, 0
	}
	e := l.entries[l.next]
	l.next++
	return &fuse.DirEntry{Name: e.Name, Mode: e.Mode, Ino: e.ID.Inode, Off: uint64(l.next)}, 0
}

// Lookup is called for the entry that was just read. It fails if the entry may have changed
// since, because the kernel would treat an old size as current.
func (l *listing) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	if l.changes == l.dir.fs.cache.changes.Load() && time.Since(l.read) < cacheTime {
		for _, e := range slices.Backward(l.entries[:min(l.next, len(l.entries))]) {
			if e.Name == name {
				return l.dir.child(ctx, name, e.Attr, out), 0
			}
		}
	}
	return nil, syscall.ESTALE
}

func (l *listing) Seekdir(_ context.Context, offset uint64) syscall.Errno {
	if l.next = int(offset); offset == 0 {
		l.entries = nil // rewinddir sees what is new
	}
	return 0
}

func (l *listing) Fsyncdir(context.Context, uint32) syscall.Errno {
	_, errno := l.dir.ask(wire.FileArgs{Op: wire.OpSync})
	return errno
}
