// Package nonblock reads and writes descriptors that never block, without telling Go's scheduler
// of the system calls.
//
// An ordinary system call wakes the runtime's monitor thread, which then polls every 20 µs and
// hands the processor of a caller that it finds in the kernel to another thread. In a VM those
// timers and thread switches cost more than the copying does.
//
// No other goroutine may get to run during a call. So it is not for a descriptor whose lock another
// process can hold while that waits for this one, such as a pipe to a command.
package nonblock

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// maxParts is the most parts that one system call is given.
const maxParts = 64

// Readv is readv(2), for the first maxParts parts.
func Readv(fd uintptr, parts ...[]byte) (int, error) { return vectored(syscall.SYS_READV, fd, parts) }

// Writev is writev(2), for the first maxParts parts.
func Writev(fd uintptr, parts ...[]byte) (int, error) { return vectored(syscall.SYS_WRITEV, fd, parts) }

func vectored(call, fd uintptr, parts [][]byte) (int, error) {
	var vector [maxParts]syscall.Iovec
	parts = parts[:min(len(parts), maxParts)]
	for i, part := range parts {
		vector[i].Base = unsafe.SliceData(part)
		vector[i].SetLen(len(part))
	}
	for {
		switch n, _, errno := syscall.RawSyscall(call, fd, uintptr(unsafe.Pointer(&vector)), uintptr(len(parts))); errno {
		case 0:
			return int(n), nil
		case syscall.EINTR:
		default:
			return 0, errno
		}
	}
}

// File waits in Go's poller, so the deadlines and the Close of what it was made from still apply.
type File struct{ syscall.RawConn }

// New returns the File of c, whose descriptor must have O_NONBLOCK.
func New(c syscall.Conn) (File, error) {
	raw, err := c.SyscallConn()
	return File{raw}, err
}

// Read implements io.Reader.
func (f File) Read(p []byte) (n int, err error) {
	if waitErr := f.RawConn.Read(func(fd uintptr) bool {
		n, err = Readv(fd, p)
		return !errors.Is(err, syscall.EAGAIN)
	}); waitErr != nil {
		return 0, waitErr
	}
	if n == 0 && err == nil && len(p) > 0 {
		return 0, io.EOF
	}
	return n, os.NewSyscallError("read", err)
}

// Write implements io.Writer.
func (f File) Write(p []byte) (int, error) { return f.WriteParts([][]byte{p}) }

// WriteParts writes all of parts with as few system calls as it can. It modifies the list, but
// not the bytes.
func (f File) WriteParts(parts [][]byte) (written int, err error) {
	if waitErr := f.RawConn.Write(func(fd uintptr) bool {
		for err = nil; len(parts) > 0 && err == nil; {
			var n int
			n, err = Writev(fd, parts...)
			written, parts = written+n, skip(parts, n)
		}
		return !errors.Is(err, syscall.EAGAIN)
	}); waitErr != nil {
		return written, waitErr
	}
	return written, os.NewSyscallError("write", err)
}

func skip(parts [][]byte, n int) [][]byte {
	for len(parts) > 0 && n >= len(parts[0]) {
		n, parts = n-len(parts[0]), parts[1:]
	}
	if n > 0 {
		parts[0] = parts[0][n:]
	}
	return parts
}

// Socket returns the File of c if c is a plain stream socket, and otherwise c. A type that embeds
// a socket may have a Read or a Write of its own, so it does not count.
func Socket(c io.ReadWriter) io.ReadWriter {
	switch c.(type) {
	case *net.UnixConn, *net.TCPConn:
		if f, err := New(c.(syscall.Conn)); err == nil {
			return f
		}
	}
	return c
}
