package store_test

import (
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/expect"
)

// steps are the system calls that part one state on disk from the next.
var steps = []uint64{unix.SYS_MKDIRAT, unix.SYS_FSYNC, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_SYMLINKAT, unix.SYS_UNLINKAT}

// killBefore runs cmd under ptrace, and reports whether it lived to be killed on
// the brink of its n-th step.
func killBefore(t *testing.T, cmd *exec.Cmd, n int) (killed bool) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	expect.OK(t, cmd.Start())
	defer func() { _ = cmd.Process.Release() }()
	for pid := cmd.Process.Pid; ; {
		var status unix.WaitStatus
		expect.Must(unix.Wait4(pid, &status, 0, nil))
		if !status.Stopped() {
			expect.Equal(t, status.ExitStatus() == 0, !killed)
			return killed
		}
		// Go's signals to itself are dropped, which costs it only preemption.
		if isAtStep(pid) {
			if n--; n == 0 {
				killed = true
				expect.OK(t, cmd.Process.Kill())
			}
		}
		_ = unix.PtraceSetOptions(pid, unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_EXITKILL)
		_ = unix.PtraceSyscall(pid, 0)
	}
}

// Only the main thread is traced, so TestMain has to stay on it.
func init() { runtime.LockOSThread() }

func isAtStep(pid int) bool {
	var info struct {
		op     uint8
		_      [23]byte
		number uint64
	}
	_, _, _ = unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(pid), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)
	return info.op == unix.PTRACE_SYSCALL_INFO_ENTRY && slices.Contains(steps, info.number)
}
