package guest

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

// A hard link cannot cross mounts, and package managers link from the home into the project. So the
// root is a folder of the disk that holds both, and the image's folders are mounted in it from the overlay.

// keptDirs move from one system's root to the next.
var keptDirs = []string{"/home", wire.Workspace, wire.Memory}

// movedMounts are carried over from the initramfs.
var movedMounts = []string{"/proc", "/sys", "/dev", "/run"}

// mountTopLevel makes newRoot of the folder root of the disk, and of the overlay.
func mountTopLevel(root string) error {
	mounted, err := fillRoot(diskDir+"/"+root, overlayDir)
	if errors.Is(err, syscall.ENOSPC) {
		return mountWithoutRoot()
	}
	mounts := []mount{{diskDir + "/" + root, newRoot, "", unix.MS_BIND, ""}}
	for _, dir := range keptDirs {
		if err == nil {
			err = keepIn(diskDir, root, dir, overlayDir)
		}
		// Nobody sees this mount, but it keeps the folder from being removed or renamed.
		mounts = append(mounts, mount{diskDir + "/" + root + dir, diskDir + "/" + root + dir, "", unix.MS_BIND, ""})
	}
	if err == nil {
		err = mountAll(mounts)
	}
	for _, name := range mounted {
		if err == nil {
			err = os.NewSyscallError("mount "+name, unix.Mount(overlayDir+name, newRoot+name, "", unix.MS_BIND, ""))
		}
	}
	return err
}

// mountWithoutRoot lets in the user who comes to clean up a disk that has no room for a new root.
func mountWithoutRoot() error {
	mounts := []mount{{overlayDir, newRoot, "", unix.MS_BIND, ""}}
	for _, dir := range keptDirs {
		mounts = append(mounts, mount{findKept(diskDir, dir), newRoot + dir, "", unix.MS_BIND, ""})
	}
	return mountAll(mounts)
}

// fillRoot gives root what it lacks of the image's top level, and returns the names on which that is to be mounted.
// Links and empty folders, such as /tmp, are the root's own instead.
func fillRoot(root, image string) (mounted []string, _ error) {
	entries, err := os.ReadDir(image)
	err = errors.Join(err, os.MkdirAll(root, 0o755))
	for _, dir := range movedMounts {
		err = errors.Join(err, os.MkdirAll(root+dir, 0o755))
	}
	for _, entry := range entries {
		name := "/" + entry.Name()
		if err != nil || slices.Contains(keptDirs, name) || slices.Contains(movedMounts, name) {
			continue
		}
		if entry.Type() != fs.ModeSymlink && !isEmptyDir(image+name) {
			mounted = append(mounted, name)
		}
		if _, missing := os.Lstat(root + name); missing != nil {
			err = makeLike(root+name, image+name, entry)
		}
	}
	return mounted, err
}

func isEmptyDir(name string) bool {
	dir, err := os.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return false
	}
	defer dir.Close()
	_, err = dir.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

// makeLike makes a copy of a link, and otherwise an empty folder or file.
func makeLike(name, model string, entry fs.DirEntry) (err error) {
	switch entry.Type() {
	case fs.ModeSymlink:
		target, err := os.Readlink(model)
		return errors.Join(err, os.Symlink(target, name))
	case fs.ModeDir:
		err = os.Mkdir(name, 0o755)
	default:
		err = os.WriteFile(name, nil, 0o644)
	}
	if err != nil {
		return err
	}
	return copyOwnership(name, entry)
}

// findKept returns where the disk has a kept folder, or "". It is in the root that last booted, or else at the top.
func findKept(disk, dir string) string {
	places, _ := filepath.Glob(disk + "/" + rootPrefix + "*" + dir)
	for _, place := range append(places, disk+dir) {
		if info, err := os.Lstat(place); err == nil && info.IsDir() {
			return place
		}
	}
	return ""
}

// keepIn moves a kept folder into root, or makes it. A link at the top of the disk leads there, for whoever looks for it.
func keepIn(disk, root, dir, image string) (err error) {
	place := disk + "/" + root + dir
	if info, missing := os.Lstat(place); missing == nil && info.IsDir() {
		return nil
	}
	if old := findKept(disk, dir); old != "" {
		err = os.Rename(old, place)
	} else {
		err = seed(place, image+dir, disk+"/partial", dir == "/home")
	}
	if err == nil {
		_ = os.Remove(disk + dir)
		_ = os.Symlink(root+dir, disk+dir)
	}
	return err
}

// seed starts the home as a copy of the image's. The others start empty, or the
// image's files would go to the host as the guest's own work.
func seed(place, model, partial string, isHome bool) error {
	err := errors.Join(os.RemoveAll(partial), os.Mkdir(partial, 0o755), os.MkdirAll(model, 0o755))
	if err == nil && isHome {
		err = os.CopyFS(partial, os.DirFS(model))
	}
	if err != nil {
		return err
	}
	err = fs.WalkDir(os.DirFS(model), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if name != "." && !isHome {
			return fs.SkipAll
		}
		return copyOwnership(partial+"/"+name, entry)
	})
	if err != nil {
		return err
	}
	return os.Rename(partial, place)
}

// copyOwnership gives name the owner and the mode of model.
func copyOwnership(name string, model fs.DirEntry) error {
	info, err := model.Info()
	if err != nil {
		return err
	}
	stat := info.Sys().(*syscall.Stat_t)
	if err := os.Lchown(name, int(stat.Uid), int(stat.Gid)); err != nil || model.Type() == fs.ModeSymlink {
		return err
	}
	return os.Chmod(name, info.Mode())
}
