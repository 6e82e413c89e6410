package guest

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/sandbox/sandbox/internal/wire"
)

// viaLauncher has a command enter its directory and its program only after it
// has left init, if either might be in a live folder. Go forks with vfork, which
// can stop all of init until the exec, and init is that folder's way to the host.
func (f *folders) viaLauncher(program string, args []string, attr *syscall.ProcAttr) (string, []string) {
	self := f.self.Load()
	if self == nil {
		return program, args
	}
	args = slices.Concat(*self, []string{wire.LaunchRole, attr.Dir, program}, args)
	attr.Dir = "/"
	return args[0], args
}

// Launch is the main function of wire.LaunchRole. It returns only if it fails.
func Launch(dir, program string, args []string) int {
	err := syscall.Chdir(dir)
	if err == nil {
		err = syscall.Exec(program, args, os.Environ())
	}
	if errors.Is(err, syscall.ENOEXEC) {
		err = syscall.Exec("/bin/sh", slices.Concat([]string{"sh", program}, args[1:]), os.Environ())
	}
	_, _ = fmt.Fprintf(os.Stderr, "sandbox: %s: %v\n", args[0], err)
	if errors.Is(err, syscall.ENOENT) {
		return 127
	}
	return 126
}
