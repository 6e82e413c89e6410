// Package boot finds all that a VM starts from: the driver, the kernel, the
// image, the read-only disks and a template. It pulls or builds what is missing.
package boot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/stopwatch"
	"github.com/sandbox/sandbox/internal/vm"
	"github.com/sandbox/sandbox/internal/vm/firecracker"
	"github.com/sandbox/sandbox/internal/vm/qemu"
)

// Reporter tells the user what is going on.
type Reporter interface {
	Notef(format string, args ...any)
	Warnf(format string, args ...any)
	Task(title string, total int64) (advance func(steps int64), finish func())
	Spin(title string) (finish func())
}

// Host is the machine that VMs are started on.
type Host struct {
	Env    config.Env
	Home   state.Home
	Cache  store.Store
	Report Reporter
	// Watch, if set, times the steps of a start.
	Watch *stopwatch.Watch
}

// Timeout returns how long a boot may take.
func (h Host) Timeout() (time.Duration, error) {
	timeout, err := h.Env.BootTimeout()
	return cmp.Or(timeout, machine.DefaultBootTimeout), err
}

func driverOf(v state.VMM) vm.Driver {
	if v.Name == spec.QEMU {
		return qemu.Driver{Dir: v.Path}
	}
	return firecracker.Driver{Program: v.Path}
}

// chooseDriver turns spec.Auto into the driver that this host can run.
func (h Host) chooseDriver(asked string) (string, error) {
	if asked == spec.QEMU {
		return spec.QEMU, nil
	}
	switch err := vm.CheckKVM(); {
	case err == nil:
		return spec.Firecracker, nil
	case asked == spec.Firecracker || errors.Is(err, vm.ErrKVMDenied):
		return "", fmt.Errorf("cannot run Firecracker: %w", err)
	default:
		h.Report.Warnf("%v, so QEMU emulates the VM, which is slower and not a security boundary; %s", err, hint.Of(err))
		return spec.QEMU, nil
	}
}

func (h Host) findVMM(ctx context.Context, name string, library *images.Library, get images.Getter) (state.VMM, error) {
	if name == spec.QEMU {
		a, err := get(ctx, library.QEMU())
		return state.VMM{Name: name, Path: a.Dir}, err
	}
	if program, err := firecracker.Installed(ctx, h.Env); program != "" || err != nil {
		return state.VMM{Name: name, Path: program}, err
	}
	a, err := get(ctx, library.Firecracker())
	return state.VMM{Name: name, Path: a.Path(images.FirecrackerFile)}, err
}

// ResumingVMM prefers the VMM that saved a sandbox's RAM, whatever is installed or cached now.
func (h Host) ResumingVMM(ctx context.Context, d state.Dir, saver state.VMM) (state.VMM, error) {
	if _, err := h.chooseDriver(saver.Name); err != nil {
		return saver, err
	}
	if _, err := os.Stat(saver.In(d).Path); err == nil {
		return saver, nil
	}
	return h.findVMM(ctx, saver.Name, h.library(saver.Name), h.Cache.Ensure)
}

// library returns the recipes, with builders that run on the named driver.
func (h Host) library(driver string) *images.Library {
	library := &images.Library{Store: h.Cache, Progress: h.Report.Task, Getenv: h.Env.Get, Warnf: h.Report.Warnf, Transport: h.Env.Transport()}
	library.IsEmulated = driver == spec.QEMU
	library.Driver = func(ctx context.Context) (vm.Driver, error) {
		v, err := h.findVMM(ctx, driver, library, h.Cache.Ensure)
		return driverOf(v), err
	}
	return library
}

// withLibrary keeps the cache from being pruned while use makes things in it.
func (h Host) withLibrary(ctx context.Context, askedDriver string, use func(library *images.Library, driver string) error) error {
	driver, err := h.chooseDriver(askedDriver)
	if err != nil {
		return err
	}
	hold, err := h.Cache.Hold(ctx)
	if err != nil {
		return err
	}
	defer hold.Close()
	return use(h.library(driver), driver)
}

func kernelRecipe(library *images.Library, settings spec.Settings) (store.Recipe, error) {
	if settings.Kernel != "" {
		return images.OwnKernel(settings.Kernel)
	}
	return library.Kernel(), nil
}

// pin links the cache's artifact into a sandbox. If the cache has been cleared, or a later
// release wants another and the host is offline, the one that is there will do.
func (h Host) pin(ctx context.Context, recipe store.Recipe, path string) error {
	pinned, err := store.Load(path)
	if err == nil && pinned.Recipe == recipe.Revision {
		if cached, err := h.Cache.Current(recipe.Name); err != nil || cached.Digest == pinned.Digest {
			return nil
		}
	}
	a, err := h.Cache.Ensure(ctx, recipe)
	if err == nil {
		_, err = a.Pin(path, h.Home.Copies())
	} else if pinned.Dir != "" && ctx.Err() == nil {
		h.Report.Warnf("the %s stays as it is, since it cannot be had anew: %v", recipe.Name, err)
		return nil
	}
	return err
}

// PinViewer gives a sandbox the files of the desktop's viewer. The caller has the name lock.
func (h Host) PinViewer(ctx context.Context, d state.Dir) error {
	return h.withLibrary(ctx, spec.QEMU, func(library *images.Library, _ string) error {
		return h.pin(ctx, library.NoVNC(), d.Pin(images.NoVNC))
	})
}
