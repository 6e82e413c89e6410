// Package qemu drives QEMU under emulation, for hosts without KVM. It runs the same kernel, drives
// and init as Firecracker does, but QEMU's emulator is not a security boundary.
package qemu

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"github.com/sandbox/sandbox/internal/unixsock"
	"github.com/sandbox/sandbox/internal/vm"
	"github.com/sandbox/sandbox/internal/vm/guestram"
	"github.com/sandbox/sandbox/internal/wire"
)

const linkSocket = "link.sock"

// Driver runs a QEMU that need not be installed.
type Driver struct{ Dir string }

type machine struct {
	*vm.Process
	monitor *monitor
	dir     string
}

// Start implements vm.Driver.
func (d Driver) Start(ctx context.Context, spec vm.Spec) (vm.VM, error) {
	if err := spec.Prepare(); err != nil {
		return nil, err
	}
	saved, err := spec.SavedRAM()
	if err != nil {
		return nil, err
	}
	args, err := d.args(spec, saved)
	if err != nil {
		return nil, err
	}
	// QEMU inherits both its sockets, so there is nothing to poll for.
	m := &machine{dir: spec.Dir}
	listener, err := unixsock.Listen(filepath.Join(m.dir, linkSocket))
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	link, err := listener.File()
	if err != nil {
		return nil, err
	}
	defer link.Close()
	ours, theirs, err := unixsock.Pair()
	if err != nil {
		return nil, err
	}
	m.Process, err = vm.Launch(ctx, spec, vm.Command{
		Args:     args,
		Files:    []*os.File{theirs, link},
		Programs: []string{d.Dir},
		Devices:  []string{os.DevNull, "/dev/urandom"},
		RAM:      saved,
	})
	_ = theirs.Close()
	if err != nil {
		_ = ours.Close()
		return nil, err
	}
	m.monitor = newMonitor(ours)
	err = m.start(ctx, spec)
	if spec.Opaque = m.Finish(err); spec.Opaque {
		return d.Start(ctx, spec)
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

func (m *machine) start(ctx context.Context, spec vm.Spec) error {
	if err := m.monitor.do(ctx, "qmp_capabilities"); err != nil {
		return err
	}
	// A QEMU that does not say where its RAM is counts as opaque.
	if process := m.OpenMemory(); process != nil && m.findRAM(ctx, process) != nil {
		process.Close()
	}
	if spec.Restore == "" {
		return m.Resume(ctx)
	}
	m.monitor.port.set(true)
	return m.monitor.migrate(ctx, "migrate-incoming", stateLink)
}

func (d Driver) args(spec vm.Spec, saved guestram.Saved) ([]string, error) {
	args := []string{
		filepath.Join(d.Dir, Loader), "--library-path", d.Dir, filepath.Join(d.Dir, Program), "-L", d.Dir,
		"-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-S",
		"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny",
		"-accel", "tcg", "-machine", "memory-backend=" + ramID,
		// A saved state has neither of these parts of a migration.
		"-machine", "suppress-vmdesc=on", "-global", "migration.send-configuration=off",
		"-smp", strconv.Itoa(spec.CPUs), "-m", fmt.Sprintf("%dM", spec.RAM>>20),
		"-chardev", "stdio,id=console,signal=off", "-serial", "chardev:console",
		"-chardev", fmt.Sprintf("socket,id=monitor,fd=%d", vm.FirstExtraFD), "-mon", "chardev=monitor,mode=control",
		"-chardev", fmt.Sprintf("socket,id=link,server=on,wait=off,fd=%d", vm.FirstExtraFD+1),
		"-global", "virtio-mmio.force-legacy=false",
		"-device", "virtio-serial-device,max_ports=2" + hostBoard.place(0), "-device", "virtserialport,id=port,chardev=link",
	}
	args = append(args, hostBoard.args()...)
	for i := range spec.Drives() {
		name, access := vm.DriveName(i), "readonly=on"
		if i == 0 {
			// By default QEMU would freeze the guest when the host's disk is full.
			access = "discard=unmap,werror=report"
		}
		args = append(args,
			"-drive", fmt.Sprintf("if=none,id=%s,file=%[1]s,format=raw,file.locking=off,%s", name, access),
			"-device", "virtio-blk-device,drive="+name+hostBoard.place(1+i))
	}
	if spec.Restore != "" {
		restore, err := restoreArgs(spec, saved)
		return append(args, restore...), err
	}
	// There is no speculation to mitigate in an emulator.
	kernelArgs := fmt.Sprintf("%s %s mitigations=off %s=%s", vm.KernelArgs, hostBoard.kernelArgs(), wire.LinkVariable, wire.LinkSerial)
	return append(args,
		"-object", fmt.Sprintf("memory-backend-ram,id=%s,size=%d", ramID, spec.RAM),
		"-kernel", spec.Kernel, "-initrd", vm.InitrdPath, "-append", kernelArgs,
	), nil
}

// Dial waits for the guest to open its port: until then, what is sent is lost.
func (m *machine) Dial(ctx context.Context) (net.Conn, error) {
	select {
	case <-m.monitor.port.open():
		conn, err := unixsock.Dial(ctx, filepath.Join(m.dir, linkSocket))
		if err == nil {
			m.monitor.port.attach(conn)
		}
		return conn, err
	case <-m.Done():
		return nil, vm.ErrExited
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (m *machine) Pause(ctx context.Context) error  { return m.monitor.do(ctx, "stop") }
func (m *machine) Resume(ctx context.Context) error { return m.monitor.do(ctx, "cont") }
