// Package modprobe is the role that the kernel runs when it lacks a module, and the guest's
// command of that name. It only passes its arguments to init.
//
// It runs from init, since a container's first network takes some twenty modules.
// See package cmdline for what it may import.
package modprobe

import (
	"syscall"

	"github.com/sandbox/sandbox/internal/cmdline"
)

const (
	// Role is followed by the name of the command and its arguments.
	Role = "--modprobe"
	// Socket takes words that each end in a NUL. It answers with an exit status of one byte, and a message.
	Socket = "/run/sandbox/modprobe.sock"
)

func init() {
	if args := cmdline.Args; len(args) > 2 && args[1] == Role {
		syscall.Exit(Main(args[3:]))
	}
}

// Main returns the exit status.
func Main(args []string) int {
	var request []byte
	for _, arg := range args {
		request = append(append(request, arg...), 0)
	}
	reply := make([]byte, 4096)
	n, err := ask(request, reply)
	if err != nil || n == 0 {
		_, _ = syscall.Write(syscall.Stderr, []byte("modprobe: only root can load a module\n"))
		return 1
	}
	if n > 1 {
		_, _ = syscall.Write(syscall.Stderr, reply[1:n])
	}
	return int(reply[0])
}

func ask(request, reply []byte) (int, error) {
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		err = syscall.Connect(fd, &syscall.SockaddrUnix{Name: Socket})
	}
	if err == nil {
		_, err = syscall.Write(fd, request)
	}
	if err == nil {
		err = syscall.Shutdown(fd, syscall.SHUT_WR)
	}
	if err != nil {
		return 0, err
	}
	return syscall.Read(fd, reply)
}
