package folderfs

import (
	"errors"
	"maps"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

// FUSE gives a server no way to raise an inotify event: the kernel raises them only for system calls. So a
// thread of init's makes the call that the host's change corresponds to, and the server pretends to carry it out.
// None of that thread's changes reaches the host; see stage.

// place is a name in a directory.
type place struct {
	dir  *node
	name string
}

// event is a change on the host. mask and cookie are as in inotify(7).
type event struct {
	place
	mask, cookie uint32
}

// replayer makes the system calls for one batch of events.
type replayer struct {
	*stage
	fs *filesystem
	// root is the filesystem's top, on a mount that is writable.
	root int
}

// replay raises events in the guest's kernel. One that cannot be raised is skipped: its directory has gone since.
func (f *filesystem) replay(events []event) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	f.stage.thread.Store(uint32(unix.Gettid()))
	defer f.stage.thread.Store(0)
	root, err := f.openWritable()
	if err != nil {
		return err
	}
	defer unix.Close(root)
	f.changes.Add(1)
	r := replayer{&f.stage, f, root}
	for i := 0; i < len(events); i++ {
		e := events[i]
		switch isDir := e.mask&unix.IN_ISDIR != 0; {
		case e.mask&unix.IN_CREATE != 0:
			r.create(e.place, isDir)
		case e.mask&unix.IN_DELETE != 0:
			r.remove(e.place, isDir, e.departed(isDir))
		case e.mask&unix.IN_MOVED_TO != 0:
			r.rename(elsewhere, e.place, isDir)
		case e.mask&unix.IN_MOVED_FROM == 0:
			r.touch(e, isDir)
		case i+1 < len(events) && events[i+1].mask&unix.IN_MOVED_TO != 0 && events[i+1].cookie == e.cookie:
			i++
			r.rename(e.place, events[i].place, isDir)
		default:
			r.rename(e.place, elsewhere, isDir)
		}
	}
	return nil
}

// openWritable returns the top of f. For a read-only folder that is on a mount of its own, which ends with the descriptor.
func (f *filesystem) openWritable() (int, error) {
	flags := uint(unix.OPEN_TREE_CLOEXEC)
	if f.isReadOnly {
		flags |= unix.OPEN_TREE_CLONE
	}
	root, err := unix.OpenTree(unix.AT_FDCWD, f.dir, flags)
	if err != nil {
		return -1, os.NewSyscallError("open_tree", err)
	}
	// In any other filesystem, the calls would really be carried out.
	var x unix.Statx_t
	if err = unix.Statx(root, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, 0, &x); err == nil && unix.Mkdev(x.Dev_major, x.Dev_minor) != f.device {
		err = errors.New("something else is mounted there")
	}
	if err == nil && f.isReadOnly {
		err = unix.MountSetattr(root, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY})
	}
	if err != nil {
		return -1, errors.Join(err, unix.Close(root))
	}
	return root, nil
}

// openBelow follows no link and enters no other mount. It returns -1 if it fails, which makes the next call fail.
func openBelow(dir int, path string, flags uint64) int {
	const within = unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV
	fd, err := unix.Openat2(dir, path, &unix.OpenHow{Flags: flags | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: within})
	if err != nil {
		return -1
	}
	return fd
}

// enter opens the directory of p, and makes the kernel ask about p's name again.
func (r replayer) enter(p place) int {
	if p == elsewhere {
		return openBelow(r.root, elsewhereName, unix.O_PATH|unix.O_DIRECTORY)
	}
	path, errno := p.dir.path()
	if errno != 0 {
		return -1
	}
	_ = p.dir.NotifyEntry(p.name)
	return openBelow(r.root, path, unix.O_PATH|unix.O_DIRECTORY)
}

// known returns the node that the kernel has at p, if it is of that kind.
func (p place) known(isDir bool) *node {
	if p == elsewhere {
		return nil
	}
	if child := p.dir.GetChild(p.name); child != nil && child.IsDir() == isDir {
		return child.Operations().(*node)
	}
	return nil
}

// departed is known, unless the host has that file at p now. The kernel has then seen a later state than the event's.
func (p place) departed(isDir bool) *node {
	child := p.known(isDir)
	if child != nil {
		if now, errno := p.dir.statChild(p.name); errno == 0 && identity(now) == child.StableAttr() {
			return nil
		}
	}
	return child
}

// restore puts back into the kernel's tree a directory for which a call has had to see something else.
func (r replayer) restore(dir int, p place) {
	if p.known(true) != nil {
		_ = unix.Close(openBelow(dir, p.name, unix.O_PATH))
	}
}

func (r replayer) create(p place, isDir bool) {
	dir := r.enter(p)
	defer unix.Close(dir)
	_ = r.perform(func() error {
		if isDir {
			return unix.Mkdirat(dir, p.name, 0o777)
		}
		return unix.Mknodat(dir, p.name, unix.S_IFREG, 0)
	}, &role{place: p})
	r.restore(dir, p)
}

// remove deletes old, which is nil if the kernel does not have the file.
func (r replayer) remove(p place, isDir bool, old *node) {
	flags := 0
	if isDir {
		flags = unix.AT_REMOVEDIR
	}
	// The host does not report the files of a directory that it could no longer find.
	if old != nil {
		for _, name := range slices.Sorted(maps.Keys(old.Children())) {
			if child := old.GetChild(name); child != nil {
				r.remove(place{old, name}, child.IsDir(), child.Operations().(*node))
			}
		}
	}
	dir := r.enter(p)
	defer unix.Close(dir)
	if r.perform(func() error { return unix.Unlinkat(dir, p.name, flags) }, r.cast(p, isDir, old)) == nil && old != nil && p.known(isDir) == old {
		p.dir.RmChild(p.name)
	}
	r.restore(dir, p)
}

func (r replayer) rename(from, to place, isDir bool) {
	source, target := r.cast(from, isDir, from.departed(isDir)), &role{place: to}
	// A directory that is renamed over is dead for good, and this one may only have been exchanged.
	if !isDir {
		target.node = to.departed(false)
	}
	fromDir, toDir := r.enter(from), r.enter(to)
	defer unix.Close(fromDir)
	defer unix.Close(toDir)
	if r.perform(func() error { return unix.Renameat(fromDir, from.name, toDir, to.name) }, source, target) == nil {
		switch isStill := source.node != nil && from.known(isDir) == source.node; {
		case isStill && to != elsewhere:
			from.dir.MvChild(from.name, &to.dir.Inode, to.name, true)
		case isStill:
			from.dir.RmChild(from.name)
		case target.node != nil && to.known(false) == target.node:
			to.dir.RmChild(to.name)
		}
	}
	r.restore(fromDir, from)
	r.restore(toDir, to)
}

// touch raises an event about a file that stays where it is.
func (r replayer) touch(e event, isDir bool) {
	dir, file := r.enter(e.place), r.cast(e.place, isDir, e.known(isDir))
	defer unix.Close(dir)
	_ = r.perform(func() error {
		if e.mask&unix.IN_CLOSE_WRITE != 0 {
			if file.node != nil && file.node.Mode() != unix.S_IFREG {
				return nil
			}
			return unix.Close(openBelow(dir, e.name, unix.O_WRONLY|unix.O_NONBLOCK))
		}
		// Setting both times raises IN_ATTRIB, and setting only that of modification IN_MODIFY.
		times := []unix.Timespec{{Nsec: unix.UTIME_NOW}, {Nsec: unix.UTIME_NOW}}
		if e.mask&unix.IN_MODIFY != 0 {
			times[0].Nsec = unix.UTIME_OMIT
		}
		fd := openBelow(dir, e.name, unix.O_PATH)
		defer unix.Close(fd)
		return unix.UtimesNanoAt(fd, "", times, unix.AT_EMPTY_PATH)
	}, file)
	r.restore(dir, e.place)
}
