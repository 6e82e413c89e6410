// Package rig gets tests and benchmarks what it takes to run real VMs: the real
// binary, and images from the user's ordinary cache.
package rig

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/vm"
	"github.com/sandbox/sandbox/internal/vm/firecracker"
	"github.com/sandbox/sandbox/internal/vm/qemu"
)

// Rig is a binary whose images have been pulled.
type Rig struct {
	// Dir holds the binaries, and any user may read it.
	Dir    string
	Binary string
	Cache  store.Store
	// DriverName is SANDBOX_DRIVER, or else the driver that runs anywhere.
	DriverName string
	Driver     vm.Driver

	Kernel, Image, BlankDisk store.Artifact
}

// New builds the binary and pulls what is missing from the cache.
func New(ctx context.Context) (r *Rig, err error) {
	r = &Rig{DriverName: cmp.Or(os.Getenv("SANDBOX_DRIVER"), spec.QEMU)}
	if r.Dir, err = os.MkdirTemp("", "sandbox-rig-"); err != nil {
		return nil, err
	}
	if err := r.prepare(ctx); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Rig) prepare(ctx context.Context) (err error) {
	if err := os.Chmod(r.Dir, 0o755); err != nil {
		return err
	}
	if r.Binary, err = r.Build(ctx, "sandbox", "CGO_ENABLED=0"); err != nil {
		return err
	}
	if r.Cache.Dir, err = config.ProcessEnv().Cache(); err != nil {
		return err
	}
	pull := exec.CommandContext(ctx, r.Binary, "image", "pull", "--driver", r.DriverName)
	// An old image would add a warning to what the tests read.
	if images.CheckAge(r.Cache, images.Headless) != nil {
		pull.Args = append(pull.Args, "--update")
	}
	if out, err := pull.CombinedOutput(); err != nil {
		return fmt.Errorf("sandbox image pull: %w\n%s", err, out)
	}
	var library images.Library
	for recipe, artifact := range map[string]*store.Artifact{
		images.Kernel: &r.Kernel, images.Headless: &r.Image, library.BlankDisk(spec.Defaults.Disk).Name: &r.BlankDisk,
	} {
		if *artifact, err = r.Cache.Current(recipe); err != nil {
			return err
		}
	}
	if r.DriverName == spec.QEMU {
		a, err := r.Cache.Current(library.QEMU().Name)
		r.Driver = qemu.Driver{Dir: a.Dir}
		return err
	}
	program, err := firecracker.Installed(ctx, config.ProcessEnv())
	r.Driver = firecracker.Driver{Program: cmp.Or(program, filepath.Join(r.Cache.Dir, "refs", library.Firecracker().Name, images.FirecrackerFile))}
	return err
}

// Build builds the product as name, under the given go settings. Where there is
// no Go, SANDBOX_TEST_BINARIES names a directory that has it ready.
func (r *Rig) Build(ctx context.Context, name string, settings ...string) (string, error) {
	binary := filepath.Join(r.Dir, name)
	build := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/sandbox/sandbox/cmd/sandbox")
	build.Env = append(os.Environ(), settings...)
	if ready := os.Getenv("SANDBOX_TEST_BINARIES"); ready != "" {
		build = exec.CommandContext(ctx, "cp", filepath.Join(ready, name), binary)
	}
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%v: %w\n%s", build, err, out)
	}
	return binary, nil
}

// Environment is all that the binary needs to work in dir, with a home of its own there.
func (r *Rig) Environment(dir string) []string {
	return []string{
		"PATH=" + r.Dir + ":" + os.Getenv("PATH"),
		"HOME=" + dir,
		"SANDBOX_HOME=" + filepath.Join(dir, "home"),
		"SANDBOX_CACHE=" + r.Cache.Dir,
		"SANDBOX_DRIVER=" + r.DriverName,
		"SANDBOX_FIRECRACKER=" + os.Getenv("SANDBOX_FIRECRACKER"),
		"SANDBOX_BOOT_TIMEOUT=15m",
		"SANDBOX_KEYRING=off",
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// Machine describes a small machine with a new disk in dir.
func (r *Rig) Machine(dir string) (machine.Config, error) {
	disk := filepath.Join(dir, "disk.img")
	return machine.Config{
		Spec: vm.Spec{
			Dir: filepath.Join(dir, "vm"), Base: filepath.Join(dir, "base"), Kernel: r.Kernel.Path(images.KernelFile), CPUs: 2, RAM: 512 << 20,
			Disk: disk, Layers: []string{r.Image.Path(images.LayerFile)},
		},
		Modules: r.Kernel.Path(images.BootModules), Init: r.Binary, Hostname: "rig",
	}, images.WriteDisk(r.BlankDisk, disk)
}

// Close removes the binaries.
func (r *Rig) Close() { _ = os.RemoveAll(r.Dir) }
