package guest

import (
	"slices"
	"syscall"

	"github.com/sandbox/sandbox/internal/guest/launch"
)

// viaLauncher has a command enter its directory and its program only after it
// has left init, if either might be in a live folder. Go forks with vfork, which
// can stop all of init until the exec, and init is that folder's server.
func (f *folders) viaLauncher(program string, args []string, attr *syscall.ProcAttr) (string, []string) {
	self := f.self.Load()
	if self == nil {
		return program, args
	}
	args = slices.Concat(*self, []string{launch.Role, attr.Dir, program}, args)
	attr.Dir = "/"
	return args[0], args
}
