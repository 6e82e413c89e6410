package filetree

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/workspace/hide"
)

// Backup durably stores files that are about to be replaced below dir, by their paths. It
// hard-links them and updates their Signature, or copies them if it cannot.
func (t *Tree) Backup(files []*Stat, dir string) error {
	if len(files) == 0 {
		return nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	to, err := Open(dir)
	if err != nil {
		return err
	}
	defer to.Close()
	flush := to.NewFlusher(len(files))
	var paths []string
	for _, f := range files {
		paths = append(paths, f.Path)
		fromDir, name, err := t.Parent(f.Path, false)
		if err != nil {
			continue // the file is gone, so it will not be replaced
		}
		toDir, _, err := to.Parent(f.Path, true)
		if err != nil {
			return err
		}
		_ = toDir.root.Remove(name)
		// An edit through another link would change the kept file.
		if now, _ := t.Stat(f.Path); now.Signature == f.Signature && f.links == 1 && unix.Linkat(fromDir.FD(), name, toDir.FD(), name, 0) == nil {
			if now, _ = t.Stat(f.Path); now.Mtime == f.Mtime && now.Size == f.Size && now.links == 2 {
				f.Signature = now.Signature
			}
			continue
		}
		r, err := t.Open(f.File)
		if err == nil {
			err = to.Create(f.File, func(w io.Writer) error { _, err := io.CopyN(w, r, f.Size); return err }, flush.File)
			_ = r.Close()
		}
		if err != nil && !IsRace(err) {
			return err
		}
	}
	return errors.Join(flush.All(), to.FlushDirs(paths))
}

var (
	// ErrChanged reports that a path has changed since it was examined.
	ErrChanged = errors.New("it has just changed")
	// ErrBusy reports a file that a process has open for writing. Replacing the file would lose
	// that process's later writes.
	ErrBusy = errors.New("a process is writing to it")
)

// Replace renames the path from, in source, to seen.Path, provided that the destination still
// matches seen. If nothing was there, from may be a whole folder.
func (t *Tree) Replace(seen Stat, source *Tree, from string) error {
	fromDir, fromName, err := source.Parent(from, false)
	if err != nil {
		return err
	}
	dir, name, err := t.Parent(seen.Path, true)
	if err != nil {
		return err
	}
	rename := func(flags uint) error { return unix.Renameat2(fromDir.FD(), fromName, dir.FD(), name, flags) }
	if seen.IsZero() {
		removeEmpty(dir.root, name)
		if err = rename(unix.RENAME_NOREPLACE); errors.Is(err, syscall.EINVAL) { // as on NFS
			if _, err = dir.root.Lstat(name); err == nil {
				return ErrChanged
			}
			err = rename(0)
		}
	} else {
		swap := func() error { return rename(unix.RENAME_EXCHANGE) }
		if err = t.moveIfUnchanged(seen, swap, swap); errors.Is(err, syscall.EINVAL) {
			err = rename(0)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return ErrChanged
	} else if err != nil {
		return &fs.PathError{Op: "replace", Path: seen.Path, Err: err}
	}
	return nil
}

// Remove deletes a file that still matches seen, by renaming it into bin over the previously
// removed file. Like git, it also deletes the folders that become empty.
func (t *Tree) Remove(seen Stat, bin *Tree) error {
	const binned = hide.StagingDir + "-removed"
	dir, name, err := t.Parent(seen.Path, false)
	if err != nil {
		return err
	}
	err = t.moveIfUnchanged(seen,
		func() error { return unix.Renameat(dir.FD(), name, bin.dirs[0].FD(), binned) },
		func() error { return unix.Renameat(bin.dirs[0].FD(), binned, dir.FD(), name) })
	if err != nil {
		return &fs.PathError{Op: "remove", Path: seen.Path, Err: err}
	}
	for depth := len(t.dirs) - 1; depth > 0; depth-- {
		if unix.Unlinkat(t.dirs[depth-1].FD(), path.Base(t.dirs[depth].path), unix.AT_REMOVEDIR) != nil {
			break
		}
		t.closeBelow(depth)
	}
	return nil
}

// moveIfUnchanged calls move if the file still matches seen and no process is writing to it.
// It calls moveBack if a process has opened the file for writing meanwhile.
func (t *Tree) moveIfUnchanged(seen Stat, move, moveBack func() error) error {
	lease, err := t.lease(seen)
	if err != nil {
		return err
	}
	defer lease.Close()
	if now, err := t.Stat(seen.Path); err != nil {
		return err
	} else if now.Signature != seen.Signature {
		return ErrChanged
	}
	if err := move(); err != nil {
		return err
	}
	if kind, err := unix.FcntlInt(uintptr(lease), unix.F_GETLEASE, 0); err == nil && kind != unix.F_RDLCK {
		return errors.Join(ErrBusy, moveBack())
	}
	return nil
}

const noLease = RawFile(-1)

// lease fails with ErrBusy if the file has a writer, and blocks new writers until the result
// is closed. On a filesystem without leases it detects nothing.
func (t *Tree) lease(f Stat) (RawFile, error) {
	if !f.IsFile() {
		return noLease, nil
	}
	r, _ := t.Open(f.File)
	fd, ok := r.(RawFile)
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
			return noLease, ErrBusy
		}
	}
	return noLease, nil
}

// IsBeingWritten reports whether a process has f open for writing.
func (t *Tree) IsBeingWritten(f Stat) bool {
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
