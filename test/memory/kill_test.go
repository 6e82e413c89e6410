package memory_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/memory/memorytest"
)

// TestKillAtEveryStep kills a command just before its first system call that
// changes a file or sends a request, then its second, and so on until it ends by
// itself. Each time, repeating the command must put everything right.
func TestKillAtEveryStep(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		s3              bool
		format, command string
	}{
		"push to a directory":   {false, "sandbox", "push"},
		"push to S3":            {true, "sandbox", "push"},
		"push to git-remote-s3": {true, "git-remote-s3", "push"},
		"pull":                  {true, "sandbox", "pull"},
		"clone":                 {true, "sandbox", "clone"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			remote := memorytest.Directory(t)
			if c.s3 {
				remote = memorytest.FakeS3(t, nil)
			}
			ours, theirs := diverged(t, remote)
			step := 1
			for killed := true; killed; step++ {
				remote := memorytest.Remote{URL: fmt.Sprint(remote.URL, step), Endpoint: remote.Endpoint}
				run(t, theirs.memory("push", "--format", c.format, remote.URL))
				v, args, want := newVault(t, remote), []string{"pull", remote.URL}, []string{"their line", "their note"}
				if c.command != "clone" {
					memorytest.Check(t, os.CopyFS(v.dir, os.DirFS(ours.dir)))
					args[0], want = c.command, append(want, "our line", "our note")
				}
				killed = killAt(t, v.memory(args...), step)
				run(t, v.memory(args...))
				if holdsOnce(t, v, want...); c.command == "push" {
					holdsOnce(t, clone(t, remote), want...)
				}
				if _, kept := memorytest.Read(t, v.dir)["old/gone.md"]; kept {
					t.Fatalf("step %d: a deleted note came back", step)
				}
			}
			if t.Logf("%d steps", step); step < 20 {
				t.Fatal("too few steps were seen")
			}
		})
	}
}

// diverged returns two vaults of one origin, each with edits; ours has not committed them.
func diverged(t *testing.T, remote memorytest.Remote) (ours, theirs vault) {
	theirs = newVault(t, remote)
	memorytest.Write(t, theirs.dir, map[string]string{"both.md": "1\n2\n3\n", "old/gone.md": "gone\n"})
	run(t, theirs.memory("init"))
	run(t, theirs.memory("push", remote.URL))
	ours = clone(t, remote)
	memorytest.Write(t, ours.dir, map[string]string{"both.md": "our line\n2\n3\n", "ours.md": "our note\n"})
	memorytest.Write(t, theirs.dir, map[string]string{"both.md": "1\n2\ntheir line\n", "new/theirs.md": "their note\n"})
	memorytest.Check(t, os.Remove(theirs.dir+"/old/gone.md"))
	return ours, theirs
}

// killAt runs cmd under ptrace, and reports whether it got as far as the step.
func killAt(t *testing.T, cmd *exec.Cmd, step int) bool {
	runtime.LockOSThread() // the tracer is a thread
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true, Setpgid: true}
	memorytest.Check(t, cmd.Start())
	defer func() { _ = cmd.Process.Release() }()
	for pid := cmd.Process.Pid; ; {
		var status unix.WaitStatus
		thread, err := unix.Wait4(-pid, &status, unix.WALL, nil)
		signal := 0
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			t.Fatal(err)
		case !status.Stopped() && thread == pid:
			if status.Exited() && status.ExitStatus() != 0 {
				t.Fatalf("%v failed by itself", cmd.Args)
			}
			return status.Signaled()
		case !status.Stopped():
			continue
		case status.StopSignal() == unix.SIGTRAP|0x80:
			if isStep(thread) {
				if step--; step == 0 {
					memorytest.Check(t, unix.Kill(pid, unix.SIGKILL))
				}
			}
		case status.StopSignal() == unix.SIGTRAP || status.StopSignal() == unix.SIGSTOP:
			_ = unix.PtraceSetOptions(thread, unix.PTRACE_O_TRACECLONE|unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_EXITKILL)
		default:
			signal = int(status.StopSignal())
		}
		_ = unix.PtraceSyscall(thread, signal) // fails for a thread that is dying
	}
}

// isStep reports whether a thread is entering a call whose effect outlives it.
func isStep(thread int) bool {
	var info struct { // struct ptrace_syscall_info
		op     uint8
		_      [23]byte
		number uint64
		args   [6]uint64
	}
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)
	if errno != 0 || info.op != unix.PTRACE_SYSCALL_INFO_ENTRY {
		return false
	}
	switch info.number {
	case unix.SYS_RENAMEAT, unix.SYS_UNLINKAT, unix.SYS_MKDIRAT:
		return true
	case unix.SYS_OPENAT:
		return info.args[2]&unix.O_CREAT != 0
	case unix.SYS_WRITE:
		return info.args[2] != 8 // which is the runtime waking its poller
	}
	return false
}
