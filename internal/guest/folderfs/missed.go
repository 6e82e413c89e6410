package folderfs

import (
	"maps"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

// missedSince compares the directory n with what the kernel knows of it, and returns events for the
// differences. A name that the kernel does not know counts if it has changed since a time of the host's.
func (n *node) missedSince(since int64) (events []event) {
	known := n.Children()
	entries, errno := n.entries()
	if errno != 0 {
		return nil
	}
	for _, e := range entries {
		add := func(mask uint32) { events = append(events, event{place: place{n, e.Name}, mask: mask}) }
		isDir, child := dirBit(e.Mode), known[e.Name]
		delete(known, e.Name)
		switch {
		case child == nil && e.Ctime.Nano() < since:
			continue
		case child == nil:
			if e.ID.Birth == 0 || int64(e.ID.Birth) >= since {
				add(unix.IN_CREATE | isDir)
			}
		case child.StableAttr() != identity(e.Attr):
			if child.IsDir() || isDir != 0 {
				add(unix.IN_DELETE | dirBit(child.Mode()))
			}
			add(unix.IN_MOVED_TO | isDir)
			continue
		case e.Ctime.Nano() < since, child.Operations().(*node).lastChange.Load() == e.Mtime.Nano():
			continue
		}
		if e.Mode&unix.S_IFMT == unix.S_IFREG {
			add(unix.IN_MODIFY)
			add(unix.IN_CLOSE_WRITE)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(known)) {
		events = append(events, event{place: place{n, name}, mask: unix.IN_DELETE | dirBit(known[name].Mode())})
	}
	return events
}

func dirBit(mode uint32) uint32 {
	if mode&unix.S_IFMT == unix.S_IFDIR {
		return unix.IN_ISDIR
	}
	return 0
}

// statChild asks the host what is at a name in the directory n, and tells the kernel nothing.
func (n *node) statChild(name string) (wire.Attr, syscall.Errno) {
	at, errno := n.childPath(name)
	if errno != 0 {
		return wire.Attr{}, errno
	}
	reply, errno := n.fs.host.ask(wire.FileRequest{FileArgs: wire.FileArgs{Op: wire.OpStat}, Path: at})
	return reply.Attr, errno
}

// entries is listAll that also works for a folder with a single file, which cannot be listed.
func (n *node) entries() ([]wire.Entry, syscall.Errno) {
	if n.fs.file == "" {
		return n.listAll()
	}
	a, errno := n.statChild(n.fs.file)
	if errno == syscall.ENOENT {
		return nil, 0
	}
	return []wire.Entry{{Attr: a, Name: n.fs.file}}, errno
}
