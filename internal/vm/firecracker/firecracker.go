// Package firecracker drives Firecracker, the VMM that sandbox is made for.
package firecracker

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/firecracker-microvm/firecracker-go-sdk/client/models"
	"github.com/firecracker-microvm/firecracker-go-sdk/client/operations"

	"github.com/sandbox/sandbox/internal/elfdeps"
	"github.com/sandbox/sandbox/internal/vm"
	"github.com/sandbox/sandbox/internal/wire"
)

// Driver runs the Firecracker binary at Program.
type Driver struct{ Program string }

type machine struct {
	*vm.Process
	api *api
	dir string
	// listening is closed once the guest's init listens.
	listening <-chan struct{}
}

// Start implements vm.Driver. It owns the process rather than leave it to the
// SDK's Machine, which turns seccomp off and shuffles the kernel's arguments.
func (d Driver) Start(ctx context.Context, spec vm.Spec) (vm.VM, error) {
	programs, err := d.programs()
	if err != nil {
		return nil, err
	}
	if err := spec.Prepare(); err != nil {
		return nil, err
	}
	saved, err := spec.SavedRAM()
	if err != nil {
		return nil, err
	}
	var trap slotTrap
	spec.Console = quietConsole{spec.Console}
	process, err := vm.Launch(ctx, spec, vm.Command{
		Args:     []string{d.Program, "--api-sock", apiSocket, "--level", "Error"},
		Programs: programs,
		Devices:  []string{vm.KVMDevice},
		RAM:      saved,
		OnThread: trap.set,
	})
	defer trap.listener.Close()
	if err != nil {
		return nil, err
	}
	m := &machine{Process: process, dir: spec.Dir, api: newAPI(filepath.Join(spec.Dir, apiSocket))}
	while, cancel := m.While(ctx)
	defer cancel()
	err = trap.during(process, func() error {
		if spec.Restore == "" {
			return m.boot(while, spec)
		}
		return m.restore(while, spec.Restore, saved)
	})
	if spec.Opaque = m.Finish(err); spec.Opaque {
		return d.Start(ctx, spec)
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

// programs returns what it takes to run d.Program. A release is static, but a
// local build need not be.
func (d Driver) programs() ([]string, error) {
	f, err := os.Open(d.Program)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	deps, err := elfdeps.Of(f)
	programs := append(slices.Collect(maps.Values(deps.Libraries)), d.Program)
	if deps.Loader != "" {
		programs = append(programs, deps.Loader)
	}
	return programs, err
}

func (m *machine) boot(ctx context.Context, spec vm.Spec) (err error) {
	if m.listening, err = m.awaitGuestConnect(); err != nil {
		return err
	}
	if _, err := m.api.PutMachineConfiguration(operations.NewPutMachineConfigurationParamsWithContext(ctx).WithBody(
		&models.MachineConfiguration{VcpuCount: new(int64(spec.CPUs)), MemSizeMib: new(spec.RAM >> 20), Smt: new(false)},
	)); err != nil {
		return explain(ctx, "size the VM", err)
	}
	if _, err := m.api.PutGuestBootSource(operations.NewPutGuestBootSourceParamsWithContext(ctx).WithBody(&models.BootSource{
		KernelImagePath: &spec.Kernel,
		InitrdPath:      vm.InitrdPath,
		BootArgs:        vm.KernelArgs + " console=ttyS0 pci=off reboot=k " + wire.LinkVariable + "=" + wire.LinkVsock,
	})); err != nil {
		return explain(ctx, "load the kernel", err)
	}
	for i := range spec.Drives() {
		if err := m.addDrive(ctx, vm.DriveName(i), i == 0); err != nil {
			return explain(ctx, "add a drive", err)
		}
	}
	if _, err := m.api.PutGuestVsock(operations.NewPutGuestVsockParamsWithContext(ctx).WithBody(
		&models.Vsock{GuestCid: new(int64(guestCID)), UdsPath: new(vsockSocket)},
	)); err != nil {
		return explain(ctx, "add vsock", err)
	}
	if err := put(ctx, m.api, "/balloon", balloon{models.Balloon{AmountMib: new(int64(0)), DeflateOnOom: new(true)}, true}); err != nil {
		return explain(ctx, "add a balloon", err)
	}
	_, err = m.api.CreateSyncAction(operations.NewCreateSyncActionParamsWithContext(ctx).WithInfo(
		&models.InstanceActionInfo{ActionType: new(models.InstanceActionInfoActionTypeInstanceStart)},
	))
	return explain(ctx, "start the VM", err)
}

// balloon is never inflated. It is how the guest reports the RAM that it has freed.
type balloon struct {
	models.Balloon
	FreePageReporting bool `json:"free_page_reporting"`
}

// drive adds the field that the SDK predates.
type drive struct {
	models.Drive
	Discard bool `json:"discard,omitempty"`
}

func (m *machine) addDrive(ctx context.Context, name string, writable bool) error {
	d := drive{Drive: models.Drive{DriveID: &name, PathOnHost: &name, IsRootDevice: new(false), IsReadOnly: new(!writable)}}
	if writable {
		// Under the default cache type, a guest's fsync does nothing.
		d.CacheType, d.Discard = new(models.DriveCacheTypeWriteback), true
	}
	err := put(ctx, m.api, "/drives/"+name, d)
	if _, refused := errors.AsType[fault](err); refused && d.Discard {
		// Early builds of 1.17 do not know the field.
		d.Discard = false
		return put(ctx, m.api, "/drives/"+name, d)
	}
	return err
}

func (m *machine) Pause(ctx context.Context) error  { return m.setState(ctx, models.VMStatePaused) }
func (m *machine) Resume(ctx context.Context) error { return m.setState(ctx, models.VMStateResumed) }

func (m *machine) setState(ctx context.Context, state string) error {
	ctx, cancel := m.While(ctx)
	defer cancel()
	_, err := m.api.PatchVM(operations.NewPatchVMParamsWithContext(ctx).WithBody(&models.VM{State: &state}))
	return explain(ctx, "change the VM's state", err)
}
