package firecracker

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/sparse"
	"github.com/sandbox/sandbox/internal/vm"
)

// slotTrap holds Firecracker at each ioctl that hands KVM a slot of the guest's RAM.
// That tells where the RAM is. It is also the one moment for a patch: the RAM is
// mapped, and no CPU or device has been restored from it.
type slotTrap struct {
	listener *os.File // of a seccomp filter; nil if the host allows none
}

const setMemorySlot = 0x4020ae46 // KVM_SET_USER_MEMORY_REGION

// memorySlot is the kernel's struct kvm_userspace_memory_region.
type memorySlot struct {
	Slot, Flags                 uint32
	GuestAddress, Size, Address int64
}

// notification is the kernel's struct seccomp_notif, and verdict its seccomp_notif_resp.
type (
	notification struct {
		ID            uint64
		PID, Flags    uint32
		Syscall, Arch uint32
		Instruction   uint64
		Args          [6]int64
	}
	verdict struct {
		ID, Value    uint64
		Error, Flags uint32
	}
)

// set puts the trap on the calling thread and its future children. It only
// observes: Firecracker's own filters still decide what it may call.
func (t *slotTrap) set() {
	const load, ifEqual, answer = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
	const syscallAt, requestAt = 0, 24 // in struct seccomp_data
	filter := []unix.SockFilter{
		{Code: load, K: syscallAt},
		{Code: ifEqual, K: unix.SYS_IOCTL, Jf: 3},
		{Code: load, K: requestAt},
		{Code: ifEqual, K: setMemorySlot, Jf: 1},
		{Code: answer, K: unix.SECCOMP_RET_USER_NOTIF},
		{Code: answer, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&program)))
	if errno == 0 {
		_ = unix.SetNonblock(int(fd), true)
		t.listener = os.NewFile(fd, "seccomp")
	}
}

// during lets the slots through while start runs, and has the VMM adopt its RAM while the last is held.
func (t *slotTrap) during(vmm *vm.Process, start func() error) error {
	if t.listener == nil {
		return start()
	}
	open := sync.OnceValue(vmm.OpenMemory)
	failed := make(chan error)
	go func() {
		err := t.serve(func(argument int64) error {
			process := open()
			if process == nil || vmm.RAM.Process != nil {
				return nil
			}
			var slot memorySlot
			if err := binary.Read(io.NewSectionReader(process.Memory, argument, int64(binary.Size(slot))), binary.NativeEndian, &slot); err != nil {
				return err
			}
			// A call that a signal has interrupted comes again.
			process.Regions = append(process.Regions[:min(int(slot.Slot), len(process.Regions))], sparse.Extent{Offset: slot.Address, Length: slot.Size})
			if process.Size() == vmm.RAM.Size {
				return vmm.AdoptRAM(process)
			}
			return nil
		})
		if vmm.RAM.Process == nil {
			open().Close()
		}
		// From now on the call fails, and with it a start that still needs it.
		_ = t.listener.Close()
		failed <- err
	}()
	err := start()
	_ = t.listener.Close()
	return errors.Join(<-failed, err)
}

// serve calls see with the argument of each call, until see fails or the listener is closed.
func (t *slotTrap) serve(see func(argument int64) error) (err error) {
	raw, err := t.listener.SyscallConn()
	if err != nil {
		return nil //nolint:nilerr // it is closed
	}
	_ = raw.Read(func(fd uintptr) (isDone bool) {
		// Receiving would block even on this descriptor.
		for err == nil && isPending(fd) {
			var call notification
			if _, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&call))); errno != 0 {
				continue // the call has been interrupted, or we have
			}
			if err = see(call.Args[2]); err == nil {
				carryOn := verdict{ID: call.ID, Flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
				for errno := unix.EINTR; errno == unix.EINTR; {
					_, _, errno = unix.Syscall(unix.SYS_IOCTL, fd, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&carryOn)))
				}
			}
		}
		return err != nil
	})
	return err
}

func isPending(fd uintptr) bool {
	for {
		polled := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		// The kernel reports POLLERR if a signal comes while it takes the listener's lock.
		if _, err := unix.Poll(polled, 0); !errors.Is(err, unix.EINTR) && polled[0].Revents&unix.POLLERR == 0 {
			return polled[0].Revents&unix.POLLIN != 0
		}
	}
}
