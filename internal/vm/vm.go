// Package vm is the contract between sandbox and a virtual machine monitor
// (VMM), and what its drivers share. Package vmtest holds them to it.
package vm

import (
	"context"
	"io"
	"net"
	"os"
)

// Driver starts VMs.
type Driver interface {
	// Start returns once the VM runs, which is before its guest can answer. With spec.Restore, it
	// returns once the VM is loaded and paused. The VM outlives ctx but not this process. Start waits
	// until no other VM has spec.Disk, and leaves nothing running if it fails.
	Start(ctx context.Context, spec Spec) (VM, error)
}

// Spec describes a VM. It has no network card.
type Spec struct {
	// Dir is the VMM's working directory, and the only one it may write to.
	Dir string

	Kernel string // an ELF file; on arm64, an Image
	// Initrd may be emptied once the guest has answered.
	Initrd *os.File
	// Restore, in place of those two, is a directory that VM.Save has filled.
	// The VM maps its RAM from there, so any number share what they do not
	// change. The files may be deleted after Start, but never changed. The rest
	// of the Spec is as it was, but for the files behind the drives.
	Restore string
	// Base, if set, is a free path outside Dir. The driver keeps there the RAM that
	// the VM was restored from or has last saved, so that a save adds only what has changed.
	Base string
	// Opaque keeps the driver out of the VMM's memory, as some hosts do. Each save then writes all of RAM.
	Opaque bool

	CPUs int
	RAM  int64 // bytes, in whole MiB

	// Disk is the guest's first drive. What the guest flushes is durable, and
	// what it discards is freed where the VMM can.
	Disk string
	// Layers are the further drives, in order. Not even the guest's kernel can
	// change them.
	Layers []string

	// Console gets the guest's console and whatever the VMM has to say.
	Console io.Writer
}

// VM is a running virtual machine.
type VM interface {
	// Dial connects to the guest's init, waiting until it listens. The caller closes one connection
	// before it dials the next. A connection may begin with stale bytes from the one before, and may
	// be cut at any time.
	Dial(ctx context.Context) (net.Conn, error)

	// Pause and Resume stop and start the guest's CPUs, and maybe its clock.
	Pause(ctx context.Context) error
	Resume(ctx context.Context) error
	// Save puts the state of a paused VM, without its drives, into the directory
	// dir, which is on the filesystem of Spec.Dir. It flushes nothing, and refuses to fill
	// that filesystem. The VM can be resumed once Save has called captured, or has failed.
	Save(ctx context.Context, dir string, captured func()) error

	// PID is the VMM's process.
	PID() int
	// Done is closed once the VMM has gone and all its output is written.
	Done() <-chan struct{}
	// Kill stops the VMM at once, and waits for Done. It may be repeated.
	Kill()
}

// KernelArgs is the part of the kernel's command line that suits every VMM.
// A reboot or a panic ends the VMM. The rest skips work that only slows a boot.
const KernelArgs = "quiet panic=-1 cryptomgr.notests no_timer_check init_on_alloc=0 " +
	"initcall_blacklist=i8042_init,pci_arch_init,jent_mod_init LD_LIBRARY_PATH=/lib"

// NoTimer is what an emulated kernel says before it hangs, if the host kept it
// waiting for a tenth of a second just as it began to measure its timer.
const NoTimer = "APIC frequency too slow"
