package qemu

import (
	"fmt"

	"github.com/sandbox/sandbox/internal/arch"
)

// The files of Driver.Dir. Beside them lie the program's libraries.
var (
	Program  = "qemu-system-" + arch.Machine()
	Loader   = arch.Pick("ld-linux-x86-64.so.2", "ld-linux-aarch64.so.1")
	Firmware = arch.Pick([]string{"qboot.rom", "kvmvapic.bin"}, nil)
)

// board is what differs between the emulated computers.
type board interface {
	args() []string
	kernelArgs() string
	// place is the option that makes a virtio device the guest's nth.
	place(n int) string
	// ramStart is the guest's address of the first byte of its RAM.
	ramStart() int64
}

var hostBoard = arch.Pick[board](microvm{}, virt{})

// microvm is the board for x86-64.
type microvm struct{}

func (microvm) args() []string {
	return []string{
		"-machine", "microvm,acpi=on,rtc=on,pcie=off,usb=off,x-option-roms=off", "-bios", "qboot.rom",
		// Emulated, the "fast" string instructions and five-level paging are slower than what they replace.
		"-cpu", "max,erms=off,fsrm=off,fsrs=off,fsrc=off,fzrm=off,la57=off",
	}
}

func (microvm) kernelArgs() string {
	// Until init runs, the console gets warnings, for the sake of vm.NoTimer. Two that mean nothing are skipped.
	const warn = "loglevel=5 sysctl.kernel.printk=4 initcall_blacklist=pci_subsys_init,amd_pstate_init"
	return fmt.Sprintf("console=ttyS0 pci=off reboot=t tsc=reliable tsc_early_khz=%d %s", tscKHz(), warn)
}

// place has nothing to add: the guest finds devices in the order of the command line.
func (microvm) place(int) string { return "" }

func (microvm) ramStart() int64 { return 0 }

// virt is the board for arm64.
type virt struct{}

func (virt) args() []string {
	// The default GIC serves only eight CPUs. This CPU has neither pointer
	// authentication nor SVE, which are slow to emulate.
	return []string{"-machine", "virt,gic-version=3,its=off,acpi=off", "-cpu", "neoverse-n1"}
}

func (virt) kernelArgs() string { return "console=ttyAMA0" }

// place is needed since QEMU fills the buses from the last, and Linux reads them from the first.
func (virt) place(n int) string { return fmt.Sprintf(",bus=virtio-mmio-bus.%d", n) }

func (virt) ramStart() int64 { return 1 << 30 }
