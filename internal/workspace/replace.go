package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"syscall"

	"golang.org/x/sys/unix"
)

var (
	// errChanged reports that a path no longer holds what was seen there.
	errChanged = errors.New("it has just changed")
	// errOpen reports a file that a process has open for writing. What that
	// wrote after the file was replaced would be lost.
	errOpen = errors.New("a process is writing to it")
)

// replace renames the entry from, of another tree, over what was seen at its
// destination. Where that was nothing, from may be a whole folder.
func (t *tree) replace(seen stat, source *tree, from string) error {
	fromDir, fromName, err := source.parent(from, false)
	if err != nil {
		return err
	}
	dir, name, err := t.parent(seen.path, true)
	if err != nil {
		return err
	}
	rename := func(flags uint) error { return unix.Renameat2(fromDir.fd(), fromName, dir.fd(), name, flags) }
	if seen.IsZero() {
		removeEmpty(dir.root, name)
		if err = rename(unix.RENAME_NOREPLACE); errors.Is(err, syscall.EINVAL) { // as on NFS
			if _, err = dir.root.Lstat(name); err == nil {
				return errChanged
			}
			err = rename(0)
		}
	} else {
		swap := func() error { return rename(unix.RENAME_EXCHANGE) }
		if err = t.displace(seen, swap, swap); errors.Is(err, syscall.EINVAL) {
			err = rename(0)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return errChanged
	} else if err != nil {
		return &fs.PathError{Op: "replace", Path: seen.path, Err: err}
	}
	return nil
}

// remove moves what was seen to the top of bin, over what it last put there. As
// git does, it deletes the folders that this leaves empty.
func (t *tree) remove(seen stat, bin *tree) error {
	const binned = stagingName + "-removed"
	dir, name, err := t.parent(seen.path, false)
	if err != nil {
		return err
	}
	err = t.displace(seen,
		func() error { return unix.Renameat(dir.fd(), name, bin.open[0].fd(), binned) },
		func() error { return unix.Renameat(bin.open[0].fd(), binned, dir.fd(), name) })
	if err != nil {
		return &fs.PathError{Op: "remove", Path: seen.path, Err: err}
	}
	for depth := len(t.open) - 1; depth > 0; depth-- {
		if unix.Unlinkat(t.open[depth-1].fd(), path.Base(t.open[depth].path), unix.AT_REMOVEDIR) != nil {
			break
		}
		t.closeBelow(depth)
	}
	return nil
}

// displace calls move if the file is as it was seen and nobody is writing to it.
// It calls moveBack if somebody has opened it for that meanwhile.
func (t *tree) displace(seen stat, move, moveBack func() error) error {
	lease, err := t.lease(seen)
	if err != nil {
		return err
	}
	defer lease.Close()
	if now, err := t.stat(seen.path); err != nil {
		return err
	} else if now.version != seen.version {
		return errChanged
	}
	if err := move(); err != nil {
		return err
	}
	if kind, err := unix.FcntlInt(uintptr(lease), unix.F_GETLEASE, 0); err == nil && kind != unix.F_RDLCK {
		return errors.Join(errOpen, moveBack())
	}
	return nil
}

const noLease = descriptor(-1)

// lease fails with errOpen if the file has a writer, and makes a new one wait until
// the descriptor is closed. Where the filesystem has no leases, nothing can be told.
func (t *tree) lease(f stat) (descriptor, error) {
	if !f.IsFile() {
		return noLease, nil
	}
	r, _ := t.content(f.file)
	fd, ok := r.(descriptor)
	if !ok {
		return noLease, nil
	}
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		return fd, nil
	}
	defer fd.Close()
	// A network filesystem gives the same error when its server has granted no lease.
	var about unix.Statfs_t
	if errors.Is(err, unix.EAGAIN) && unix.Fstatfs(int(fd), &about) == nil {
		switch uint32(about.Type) {
		case unix.NFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC:
		default:
			return noLease, errOpen
		}
	}
	return noLease, nil
}

func (t *tree) isBeingWritten(f stat) bool {
	lease, err := t.lease(f)
	_ = lease.Close()
	return err != nil
}

// removeEmpty removes name if it is a folder that holds only folders.
func removeEmpty(root *os.Root, name string) bool {
	if info, err := root.Lstat(name); err != nil || !info.IsDir() {
		return false
	}
	entries, _ := fs.ReadDir(root.FS(), name)
	for _, entry := range entries {
		if !removeEmpty(root, name+"/"+entry.Name()) {
			return false
		}
	}
	return root.Remove(name) == nil
}
