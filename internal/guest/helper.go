package guest

import (
	"errors"
	"net"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/unixsock"
)

// startHelper connects to a process of this binary that answers one call in a
// role. It is in no command's cgroup, so its work keeps no sandbox awake.
func startHelper(c *children, self func() ([]string, error), role string, env []string, sys *syscall.SysProcAttr) (net.Conn, error) {
	command, err := self()
	if err != nil {
		return nil, err
	}
	ours, theirs, err := unixsock.Pair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	sys.Setsid = true
	_, _, err = c.start(command[0], slices.Concat(command, []string{role}), &syscall.ProcAttr{
		Dir: "/", Env: env, Files: []uintptr{theirs.Fd(), uintptr(unix.Stderr), uintptr(unix.Stderr)}, Sys: sys,
	})
	if err != nil {
		return nil, errors.Join(err, ours.Close())
	}
	return ours, nil
}
