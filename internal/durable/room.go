package durable

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/hint"
)

// CheckRoom fails with ENOSPC unless the filesystem of dir has room for size bytes.
func CheckRoom(dir string, size int64) error {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	if free := int64(stat.Bavail) * stat.Bsize; free < size {
		err := fmt.Errorf("it needs %d MiB, and %d MiB are free: %w", size>>20, free>>20, syscall.ENOSPC)
		return hint.With(err, "free some disk space, then repeat the command")
	}
	return nil
}
