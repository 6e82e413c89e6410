package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/vm"
	"github.com/sandbox/sandbox/internal/vm/firecracker"
	"github.com/sandbox/sandbox/internal/vm/qemu"
)

// vmm is a driver in a form that can be handed to a supervisor.
type vmm struct {
	Name string `json:"name"`
	Path string `json:"path"` // relative to the sandbox, if it is pinned there
}

func (v vmm) in(d dir) vmm {
	if !filepath.IsAbs(v.Path) {
		v.Path = d.file(v.Path)
	}
	return v
}

func (v vmm) driver() vm.Driver {
	if v.Name == QEMU {
		return qemu.Driver{Dir: v.Path}
	}
	return firecracker.Driver{Program: v.Path}
}

// AskedDriver returns the driver that holds unless a flag names one, and where that is set.
func AskedDriver() (driver, source string, err error) {
	r, err := resolve(Settings{}, config.File{})
	return r.Driver, r.Sources.Driver, err
}

// chooseDriver turns Auto into the driver that this host can run.
func (m *Manager) chooseDriver(asked string) (string, error) {
	if asked == QEMU {
		return QEMU, nil
	}
	switch err := vm.CheckKVM(); {
	case err == nil:
		return Firecracker, nil
	case asked == Firecracker || errors.Is(err, vm.ErrKVMDenied):
		return "", fmt.Errorf("cannot run Firecracker: %w", err)
	default:
		m.Report.Warnf("%v, so QEMU emulates the VM, which is slower and not a security boundary; %s", err, hint.Of(err))
		return QEMU, nil
	}
}

func findVMM(ctx context.Context, name string, library *images.Library, get images.Getter) (vmm, error) {
	if name == QEMU {
		a, err := get(ctx, library.QEMU())
		return vmm{name, a.Dir}, err
	}
	if program, err := firecracker.Installed(ctx, os.Getenv("SANDBOX_FIRECRACKER")); program != "" || err != nil {
		return vmm{name, program}, err
	}
	a, err := get(ctx, library.Firecracker())
	return vmm{name, a.Path(images.FirecrackerFile)}, err
}

// library returns the recipes, with builders that run on the named driver.
func (m *Manager) library(driver string) *images.Library {
	library := &images.Library{Store: m.Store, Progress: m.Report.Task, Mirror: os.Getenv("SANDBOX_DEBIAN_MIRROR")}
	library.Driver = func(ctx context.Context) (vm.Driver, error) {
		v, err := findVMM(ctx, driver, library, m.Store.Ensure)
		return v.driver(), err
	}
	return library
}
