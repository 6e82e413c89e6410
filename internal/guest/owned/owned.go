// Package owned makes directories as root on behalf of a guest's user.
package owned

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"syscall"
)

// MkdirAll creates dir and its parents, and gives each new directory to the owner of its
// parent. So a mount on ~/.cache/go does not leave ~/.cache owned by root.
func MkdirAll(dir string) error {
	switch info, err := os.Stat(dir); {
	case err == nil && !info.IsDir():
		return errors.New(dir + " is not a directory")
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	if err := MkdirAll(path.Dir(dir)); err != nil {
		return err
	}
	var above syscall.Stat_t
	if err := syscall.Stat(path.Dir(dir), &above); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	return os.Lchown(dir, int(above.Uid), int(above.Gid))
}
