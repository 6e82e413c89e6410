package workcopy

import (
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/workspace/filetree"
)

// Some watchers, such as `node --watch`, follow an inode and not a name, so they hear only of the first
// rename over their file. Writing in place would let a crash leave half a file. Instead the old inode,
// which the rename has left in the staging folder, gets the new content there and then takes its name back.

// maxKeptInodes bounds the extra writing. A larger push is a checkout, in which git too replaces inodes.
const maxKeptInodes = 256

// readerTime is how long a push waits in all for the readers of old files to close them.
const readerTime = 100 * time.Millisecond

// keepInodes follows commit. A file for which it fails has its new content all the same.
func (r *receiver) keepInodes(failed []filetree.File) {
	if len(r.arrived) > maxKeptInodes {
		return
	}
	flush, deadline := r.staging.NewFlusher(len(r.arrived)), time.Now().Add(readerTime)
	var refilled []filetree.Stat
	for _, f := range r.arrived {
		if !f.IsFile() || !r.seen[f.Path].IsFile() || f.Size > filetree.MaxText || containsPath(failed, f.Path) {
			continue
		}
		if now, err := r.tree.Stat(f.Path); err == nil && now.IsFile() && r.refill(now, flush, deadline) == nil {
			refilled = append(refilled, now)
		}
	}
	if len(refilled) == 0 || flush.All() != nil {
		return
	}
	for _, now := range refilled {
		_ = r.tree.Replace(now, r.staging.Tree, now.Path)
	}
}

func containsPath(files []filetree.File, path string) bool {
	return slices.ContainsFunc(files, func(f filetree.File) bool { return f.Path == path })
}

// refill makes the staged file at now.Path a copy of now. It fails for one that is open or has another name or owner.
func (r *receiver) refill(now filetree.Stat, flush filetree.Flusher, deadline time.Time) error {
	data, err := r.tree.Read(now.File)
	if err != nil {
		return err
	}
	dir, name, err := r.staging.Parent(now.Path, false)
	if err != nil {
		return err
	}
	fd, err := unix.Openat(dir.FD(), name, unix.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	old := filetree.RawFile(fd)
	defer old.Close()
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil || st.Nlink != 1 || int(st.Uid) != os.Getuid() {
		return errors.Join(err, errors.ErrUnsupported)
	}
	if err := awaitSoleUse(fd, deadline); err != nil {
		return err
	}
	// Truncating puts the data in new blocks. After a crash that undoes the rename, the old ones are intact.
	if err := unix.Ftruncate(fd, 0); err != nil {
		return err
	}
	if _, err := old.Write(data); err != nil {
		return err
	}
	// With the same times, a watcher that compares them sees one change.
	when := unix.NsecToTimespec(now.Mtime)
	return errors.Join(
		unix.Fchmod(fd, uint32(now.Perm)),
		unix.UtimesNanoAt(fd, "", []unix.Timespec{{Nsec: unix.UTIME_NOW}, when}, unix.AT_EMPTY_PATH),
		flush.File(fd),
	)
}

// awaitSoleUse takes a write lease, which the kernel grants only if no other process has the file open or mapped.
func awaitSoleUse(fd int, deadline time.Time) error {
	for {
		_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_WRLCK)
		if !errors.Is(err, unix.EAGAIN) || time.Now().After(deadline) {
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
}
