// Package unixsock opens Unix sockets at paths of any length. An address holds only 108 bytes, so
// a socket is named through a descriptor of its directory.
package unixsock

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Dial connects to the socket at path.
func Dial(ctx context.Context, path string) (net.Conn, error) {
	return at(path, func(short string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", short)
	})
}

// Listen replaces the socket at path. Closing the listener leaves it there.
func Listen(path string) (*net.UnixListener, error) {
	_ = os.Remove(path)
	return at(path, func(short string) (*net.UnixListener, error) {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: short})
		if err == nil {
			listener.SetUnlinkOnClose(false)
		}
		return listener, err
	})
}

func at[T any](path string, use func(short string) (T, error)) (T, error) {
	var result T
	dir, err := unix.Open(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(dir)
		result, err = use(fmt.Sprintf("/proc/self/fd/%d/%s", dir, filepath.Base(path)))
	}
	if op, ok := err.(*net.OpError); ok { //nolint:errorlint // to drop the short name from the message
		err = op.Err
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return result, err
}

// Pair returns the two ends of a connection: ours, and one for a child.
func Pair() (net.Conn, *os.File, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(ends[0]), "socket"), os.NewFile(uintptr(ends[1]), "socket")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		_ = theirs.Close()
		return nil, nil, err
	}
	return conn, theirs, nil
}
