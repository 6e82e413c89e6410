package folderfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/guest/owned"
	"github.com/sandbox/sandbox/internal/wire"
)

// A single file is served in a folder of its own under filesDir, and a symbolic link to it is
// mounted in its place. A mount of the file itself would keep the old one when an editor replaces it.
const filesDir = "/run/sandbox/files"

// mountPoint is where the filesystem of folder is mounted.
func mountPoint(folder wire.Folder) string {
	if folder.File == "" {
		return folder.Path
	}
	return fmt.Sprintf("%s/%x", filesDir, xxhash.Sum64String(folder.Path))
}

// mountLink covers whatever file is at folder.Path, and makes an empty one if there is none.
func (f *filesystem) mountLink(folder wire.Folder) error {
	detachLink(folder.Path)
	switch info, err := os.Stat(folder.Path); {
	case err == nil && info.IsDir():
		return fmt.Errorf("%s is a directory", folder.Path)
	case errors.Is(err, fs.ErrNotExist):
		if err := owned.MkdirAll(path.Dir(folder.Path)); err != nil {
			return err
		}
		// A link that leads nowhere is there already, and will do.
		if unix.Mknod(folder.Path, unix.S_IFREG|0o644, 0) == nil {
			f.madePlace = true
			_ = os.Lchown(folder.Path, int(f.owner.Uid), int(f.owner.Gid))
		}
	}
	link := mountPoint(folder) + ".link"
	_ = os.Remove(link)
	if err := os.Symlink(path.Join(mountPoint(folder), folder.File), link); err != nil {
		return err
	}
	tree, err := unix.OpenTree(unix.AT_FDCWD, link, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_SYMLINK_NOFOLLOW)
	if err == nil {
		defer unix.Close(tree)
		err = unix.MoveMount(tree, "", unix.AT_FDCWD, folder.Path, unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	if err != nil {
		return fmt.Errorf("mount %s: %w", folder.Path, err)
	}
	return nil
}

// detachLink undoes mountLink, if that has been done at place.
func detachLink(place string) {
	if target, _ := os.Readlink(place); strings.HasPrefix(target, filesDir+"/") {
		_ = unix.Unmount(place, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	}
}

// detach unmounts f, which has lost its host.
func (f *filesystem) detach(folder wire.Folder) {
	detachDead(mountPoint(folder))
	if folder.File != "" {
		detachLink(folder.Path)
	}
	if info, err := os.Lstat(folder.Path); f.madePlace && err == nil && info.Size() == 0 {
		_ = os.Remove(folder.Path)
	}
}
