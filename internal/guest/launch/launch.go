// Package launch is the role that enters a directory and executes a command in its own place.
//
// It runs from init, so that the command does not wait for the rest of this binary to start.
// See package cmdline for what it may import.
package launch

import (
	"syscall"

	"github.com/sandbox/sandbox/internal/cmdline"
)

// Role is followed by a directory, a program and its arguments.
const Role = "--launch-command"

func init() {
	if args := cmdline.Args; len(args) > 4 && args[1] == Role {
		syscall.Exit(Main(args[2], args[3], args[4:]))
	}
}

// Main returns only if it fails, with the status that a shell would give.
func Main(dir, program string, args []string) int {
	err := syscall.Chdir(dir)
	if err == nil {
		err = syscall.Exec(program, args, syscall.Environ())
	}
	if err == syscall.ENOEXEC {
		err = syscall.Exec("/bin/sh", append([]string{"sh", program}, args[1:]...), syscall.Environ())
	}
	_, _ = syscall.Write(syscall.Stderr, []byte("sandbox: "+args[0]+": "+err.Error()+"\n"))
	if err == syscall.ENOENT {
		return 127
	}
	return 126
}
