package guest

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/unixsock"
)

// softwareCRC keeps Go from making its tables for SSE4.2's CRC-32C, which zstd's init asks for and
// no helper uses. Under emulation they are a fifth of a helper's start.
const softwareCRC = "GODEBUG=cpu.sse42=off"

// helper is a process of this binary that answers one call.
type helper struct {
	conn  net.Conn
	ended <-chan syscall.WaitStatus
}

// startHelper starts a helper in a role. It is in no command's cgroup, so its work keeps no sandbox awake.
func startHelper(c *children, self func() ([]string, error), role string, env []string, sys *syscall.SysProcAttr) (helper, error) {
	command, err := self()
	if err != nil {
		return helper{}, err
	}
	ours, theirs, err := unixsock.Pair()
	if err != nil {
		return helper{}, err
	}
	defer theirs.Close()
	sys.Setsid = true
	if runtime.GOARCH == "amd64" {
		env = append(env, softwareCRC)
	}
	_, ended, err := c.start(command[0], slices.Concat(command, []string{role}), &syscall.ProcAttr{
		Dir: "/", Env: env, Files: []uintptr{theirs.Fd(), uintptr(unix.Stderr), uintptr(unix.Stderr)}, Sys: sys,
	})
	if err != nil {
		return helper{}, errors.Join(err, ours.Close())
	}
	return helper{ours, ended}, nil
}

// initramfsDir shows the initramfs, and so this binary, below the new root.
const initramfsDir = "/run/sandbox/initramfs"

// keepSelf returns exposeSelf, to be done when it is first needed. It must be
// called while the initramfs is still the root.
func keepSelf() (func() ([]string, error), error) {
	initramfs, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	return sync.OnceValues(func() ([]string, error) { return exposeSelf(initramfs) }), os.NewSyscallError("open the initramfs", err)
}

// exposeSelf returns the command that runs this binary, with its own loader and
// libraries if it has any: the image's may be older, or absent.
func exposeSelf(initramfs int) ([]string, error) {
	tree, err := unix.OpenTree(initramfs, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH)
	if err != nil {
		return nil, os.NewSyscallError("open_tree", err)
	}
	defer unix.Close(tree)
	err = errors.Join(
		os.MkdirAll(initramfsDir, 0o755),
		unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}),
		unix.MoveMount(tree, "", unix.AT_FDCWD, initramfsDir, unix.MOVE_MOUNT_F_EMPTY_PATH),
	)
	if err != nil {
		return nil, os.NewSyscallError("mount the initramfs", err)
	}
	return exposedSelf()
}

// exposedSelf returns the same command as exposeSelf, for a process that an earlier init has exposed.
func exposedSelf() ([]string, error) {
	var loader []string
	err := fs.WalkDir(os.DirFS(initramfsDir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && strings.HasPrefix(entry.Name(), "ld-") {
			loader = []string{path.Join(initramfsDir, name), "--library-path", initramfsDir + "/lib"}
		}
		return err
	})
	return append(loader, initramfsDir+"/init"), err
}
