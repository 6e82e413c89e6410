package folderfs

import (
	"cmp"
	"context"
	"slices"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/sandbox/sandbox/internal/wire"
)

// listing is an open directory. Its entries come with their attributes, so
// `ls -l` costs one trip to the host and not one for each file.
type listing struct {
	dir     *node
	entries []entry // by position; nil until they are read
	stamp   wire.Stamp
	// position is that of the last entry that the kernel has, and last is that entry.
	position uint64
	last     wire.Entry
	read     moment
}

// entry has a position that depends on its name alone. The kernel may go from its cached listing
// to a newer one midway, and must then skip and repeat nothing.
type entry struct {
	wire.Entry
	position uint64
}

func byPosition(e entry, position uint64) int { return cmp.Compare(e.position, position) }

var _ interface {
	fs.FileReaddirenter
	fs.FileLookuper
	fs.FileSeekdirer
	fs.FileFsyncdirer
} = (*listing)(nil)

// OpendirHandle implements fs.NodeOpendirHandler.
func (n *node) OpendirHandle(context.Context, uint32) (fs.FileHandle, uint32, syscall.Errno) {
	if !n.fs.cache.holdsListing(n) {
		n.forgetContents()
	}
	return &listing{dir: n}, fuse.FOPEN_CACHE_DIR | fuse.FOPEN_KEEP_CACHE, 0
}

// list returns one batch of entries, and the offset of the next or 0.
func (n *node) list(offset int64) (entries []wire.Entry, next int64, errno syscall.Errno) {
	reply, errno := n.ask(wire.FileArgs{Op: wire.OpList, Offset: offset})
	entries, err := wire.ParseEntries(reply.Data)
	if err != nil {
		return nil, 0, syscall.EIO
	}
	return entries, int64(reply.Value), errno
}

func (n *node) listAll() (entries []wire.Entry, _ syscall.Errno) {
	for offset := int64(0); ; {
		batch, next, errno := n.list(offset)
		if entries, offset = append(entries, batch...), next; errno != 0 || offset == 0 {
			return entries, errno
		}
	}
}

func (l *listing) load() syscall.Errno {
	l.dir.fs.watches.flush()
	l.read, l.stamp = l.dir.fs.now(), wire.EmptyListing
	entries := []entry{{wire.Entry{Name: "."}, 1}, {wire.Entry{Name: ".."}, 2}}
	for i, dir := range []*fs.Inode{&l.dir.Inode, l.dir.parentInode()} {
		entries[i].Mode, entries[i].ID.Inode = syscall.S_IFDIR, dir.StableAttr().Ino
	}
	found, errno := l.dir.listAll()
	if errno != 0 {
		return errno
	}
	for _, e := range found {
		l.stamp = l.stamp.With(e.Name)
		entries = append(entries, entry{e, 3 + uint64(wire.EmptyListing.With(e.Name))>>2})
	}
	slices.SortFunc(entries, func(a, b entry) int { return byPosition(a, b.position) })
	l.entries = entries
	return 0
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
	// The kernel caches whatever it reads here, the end included.
	l.dir.fs.cache.grant(l.dir, wholeListing, l.stamp)
	next, _ := slices.BinarySearchFunc(l.entries, l.position+1, byPosition)
	if next == len(l.entries) {
		return nil, 0
	}
	l.last, l.position = l.entries[next].Entry, l.entries[next].position
	return &fuse.DirEntry{Name: l.last.Name, Mode: l.last.Mode, Ino: l.last.ID.Inode, Off: l.position}, 0
}

// Lookup is called for the entry that was just read. It fails if the entry may have changed
// since, because the kernel would treat an old size as current.
func (l *listing) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	if name != l.last.Name || !l.dir.fs.isRecent(l.read) {
		return nil, syscall.ESTALE
	}
	return l.dir.child(ctx, name, l.last.Attr, out), 0
}

func (l *listing) Seekdir(_ context.Context, offset uint64) syscall.Errno {
	if l.position = offset; offset == 0 {
		l.entries = nil // rewinddir sees what is new
	}
	return 0
}

func (l *listing) Fsyncdir(context.Context, uint32) syscall.Errno {
	_, errno := l.dir.ask(wire.FileArgs{Op: wire.OpSync})
	return errno
}
