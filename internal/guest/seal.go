package guest

import (
	"errors"
	"os"
	"os/signal"
	"reflect"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// seal keeps the guest's processes from ending or reading this one. The kernel
// shields PID 1 from SIGKILL and the OOM killer, but not from the signals for
// which Go installs a handler. Those are caught rather than ignored, because
// children would inherit the ignoring.
func seal() error {
	var signals []os.Signal
	for sig := syscall.Signal(1); sig <= 64; sig++ {
		if sig != syscall.SIGURG && sig != syscall.SIGCHLD {
			signals = append(signals, sig)
		}
	}
	signal.Notify(make(chan os.Signal, 1), signals...)
	return errors.Join(
		catchReserved(),
		unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0),
		syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 1 << 16, Max: 1 << 20}),
	)
}

// catchReserved gives an empty handler to the signals that Go leaves to a C
// library. Without any, one that arrives while the main thread has it blocked ends
// even PID 1.
func catchReserved() error {
	// The kernel's struct sigaction, which begins with the handler.
	type action [4]uintptr
	sigaction := func(sig syscall.Signal, set, old *action) error {
		_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(old)), 8, 0, 0)
		if errno != 0 {
			return os.NewSyscallError("rt_sigaction", errno)
		}
		return nil
	}
	var ours, present action
	err := sigaction(syscall.SIGUSR1, nil, &ours)
	ours[0] = reflect.ValueOf(emptyHandler).Pointer()
	for sig := syscall.Signal(32); sig <= 34 && err == nil; sig++ {
		if err = sigaction(sig, nil, &present); err == nil && present[0] == 0 {
			err = sigaction(sig, &ours, nil)
		}
	}
	return err
}

// emptyHandler is a bare return instruction, and so may be called by the kernel.
//
//go:nosplit
//go:norace
func emptyHandler() {}
