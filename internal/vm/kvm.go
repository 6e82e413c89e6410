package vm

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/arch"
	"github.com/sandbox/sandbox/internal/hint"
)

// KVMDevice is all that Firecracker needs of the host.
const KVMDevice = "/dev/kvm"

// ErrKVMDenied reports a host that lacks only the permission to use KVM.
var ErrKVMDenied = errors.New("no permission to use " + KVMDevice)

// CheckKVM returns nil if KVM can run our guests, and otherwise the cause with a hint.
func CheckKVM() error {
	cpuinfo, err := os.Open("/proc/cpuinfo")
	if err != nil {
		return err
	}
	defer cpuinfo.Close()
	module := kvmModule(cpuinfo)
	if module != "" {
		err = createVM()
	}
	return diagnoseKVM(module, err)
}

// createVM creates an empty VM, which is the only way to detect that another hypervisor has the CPU.
func createVM() error {
	const kvmCreateVM, kvmCheckExtension, capAddressBits = 0xAE01, 0xAE03, 165
	device, err := os.OpenFile(KVMDevice, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer device.Close()
	var kind uintptr
	if arch.Host == arch.ARM64 {
		// The default of 40 address bits is more than some CPUs have.
		if bits, _, errno := unix.Syscall(unix.SYS_IOCTL, device.Fd(), kvmCheckExtension, capAddressBits); errno == 0 {
			kind = bits
		}
	}
	for {
		switch fd, _, errno := unix.Syscall(unix.SYS_IOCTL, device.Fd(), kvmCreateVM, kind); errno {
		case 0:
			go unix.Close(int(fd)) // it takes milliseconds that a start need not wait
			return nil
		case unix.EINTR:
		default:
			return os.NewSyscallError("create a VM", errno)
		}
	}
}

// builtIn stands for the module on arm64, where KVM is part of the kernel and
// only its device tells whether the CPU can virtualise.
const builtIn = "built in"

// kvmModule returns the module that drives the CPU's virtualisation, or "" if it has none.
func kvmModule(cpuinfo io.Reader) string {
	for lines := bufio.NewScanner(cpuinfo); lines.Scan(); {
		switch flags := strings.Fields(lines.Text()); {
		case len(flags) > 0 && flags[0] == "Features":
			return builtIn
		case len(flags) == 0 || flags[0] != "flags":
		case slices.Contains(flags, "vmx"):
			return "kvm_intel"
		case slices.Contains(flags, "svm"):
			return "kvm_amd"
		default:
			return ""
		}
	}
	return ""
}

func diagnoseKVM(module string, opening error) error {
	switch {
	case module == "":
		// Some cloud hosts offer a /dev/kvm all the same, on which no stock kernel boots.
		return hint.With(errors.New("this CPU offers no virtualisation"),
			"enable VT-x or AMD-V in the firmware, or nested virtualisation if this is a VM")
	case module == builtIn && opening != nil && !errors.Is(opening, fs.ErrPermission):
		return hint.With(fmt.Errorf("KVM is unusable: %w", opening),
			"boot a kernel with KVM at EL2, enable nested virtualisation if this is a VM, or give a container `--device %s`", KVMDevice)
	case errors.Is(opening, fs.ErrNotExist):
		return hint.With(errors.New(KVMDevice+" is missing"),
			"run `sudo modprobe %s`, or give a container `--device %s`", module, KVMDevice)
	case errors.Is(opening, fs.ErrPermission):
		return hint.With(ErrKVMDenied, "%s", inspectDevice(KVMDevice).cure())
	case opening != nil:
		return hint.With(fmt.Errorf("KVM is unusable: %w", opening),
			"stop any other hypervisor, then run `sudo modprobe -r %[1]s && sudo modprobe %[1]s`", module)
	}
	return nil
}
