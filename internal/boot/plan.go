package boot

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/spare"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/vm"
	"github.com/sandbox/sandbox/internal/wire"
)

// Options say how to prepare a start.
type Options struct {
	// Cold boots the kernel instead of restoring a template.
	Cold bool
	// Swap, if set, replaces the sandbox's system.
	Swap *state.SystemSwap
	// Install, if set, has the disk that a new sandbox gets instead of a blank one.
	Install store.Artifact
	// IsServed has a new sandbox ready for E2B's SDKs, with their user.
	IsServed bool
}

// Plan is a launch that has all its files. It keeps the cache from being pruned until it is closed.
type Plan struct {
	control.Launch
	// IsNew marks a first start. Its disk may be a template's, which was still mounted.
	IsNew bool
	// Original, if it is set, is the large disk that a new throwaway's is a copy of.
	Original spare.Original

	host     Host
	hold     *os.File
	install  store.Artifact
	isServed bool
	// extraDrives counts those beyond the usual two. A template must have as many.
	extraDrives int
	// templateErr is why no template could be made.
	templateErr error
}

// Close may be called on a nil Plan.
func (p *Plan) Close() {
	if p != nil {
		_ = p.hold.Close()
	}
}

// Prepare puts all that r boots from into d. The plan is for a guest without a network until its Live is set.
func (h Host) Prepare(ctx context.Context, r state.Record, d state.Dir, opts Options) (_ *Plan, err error) {
	p := &Plan{Launch: control.Launch{Record: r, Cold: opts.Cold, Live: control.Offline(r)}, IsNew: r.Image == "", host: h, install: opts.Install, isServed: opts.IsServed}
	if p.Timeout, err = h.Timeout(); err != nil {
		return nil, err
	}
	if p.Record.VMM, err = h.chooseDriver(r.Settings.Driver); err != nil {
		return nil, err
	}
	if p.hold, err = h.Cache.Hold(ctx); err != nil {
		return nil, err
	}
	library := h.library(p.Record.VMM)
	if err = p.pinFiles(ctx, d, library, opts.Swap); err == nil {
		err = p.findDiskAndTemplate(ctx, d, library)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	h.warnOfOldImage(r, p.IsNew || opts.Swap != nil)
	return p, nil
}

func (p *Plan) pinFiles(ctx context.Context, d state.Dir, library *images.Library, swap *state.SystemSwap) (err error) {
	// The VMM's path is relative to the sandbox, which may yet be renamed.
	pin := func(ctx context.Context, recipe store.Recipe) (store.Artifact, error) {
		return store.Artifact{Dir: recipe.Name}, p.host.pin(ctx, recipe, d.Pin(recipe.Name))
	}
	if p.VMM, err = p.host.findVMM(ctx, p.Record.VMM, library, pin); err != nil {
		return err
	}
	kernel, err := kernelRecipe(library, p.Record.Settings.Settings)
	if err != nil {
		return err
	}
	if err = p.host.pin(ctx, kernel, d.Pin(images.Kernel)); err != nil {
		return err
	}
	if err := p.pinDrives(ctx, d, library, swap); err != nil {
		return err
	}
	p.extraDrives = len(images.Layers(d.Pin(p.Drives.ImagePin))) + len(p.Drives.ReadOnly) - 1
	// An older sandbox may have systemd on its disk.
	if p.IsNew && p.Record.Settings.Init == spec.Systemd && !images.HasSystemd(d.Pin(state.FirstImagePin)) {
		return wire.ErrNoSystemd
	}
	if p.Drives.Image.Base == spec.Desktop {
		_, err = pin(ctx, library.NoVNC())
	}
	return err
}

// pinDrives pins the drives to boot with, and leaves those in use alone.
func (p *Plan) pinDrives(ctx context.Context, d state.Dir, library *images.Library, swap *state.SystemSwap) (err error) {
	h := p.host
	if p.Drives, err = d.Live().Drives(); err != nil {
		return err
	}
	// These come first, since a mistake in them is quick to find.
	if p.Drives.ReadOnly, err = h.pinReadOnly(ctx, d, library, p.Drives.ReadOnly, p.Record); err != nil {
		return err
	}
	p.Drives.Kept = slices.DeleteFunc(p.Drives.Kept, func(kept state.KeptSystem) bool {
		return !state.Dir(h.Home.Undo().Folder(kept.Entry)).Exists()
	})
	if swap != nil {
		p.Drives = p.Drives.Swapped(*swap)
	}
	if !p.IsNew && (swap == nil || swap.BackTo != nil) {
		return nil
	}
	want := p.Record.ImageSpec()
	image, err := library.Image(ctx, want, h.Cache.Ensure)
	if err != nil && !p.IsNew && ctx.Err() == nil && want.Name() == p.Drives.Image.Name() {
		h.Report.Warnf("the image stays as it is, since it cannot be had anew: %v", err)
		image, err = store.Load(d.Image())
	}
	if err != nil {
		return err
	}
	if p.Drives.Image, p.Record.Image = want, image.Description; p.IsNew {
		_, err = image.Pin(d.Pin(state.FirstImagePin), h.Home.Copies())
		return err
	}
	p.Drives.ImagePin, err = d.PinDrive(image)
	return err
}

// findDiskAndTemplate sets Restore if there is a template, and gives a new sandbox its disk.
func (p *Plan) findDiskAndTemplate(ctx context.Context, d state.Dir, library *images.Library) (err error) {
	h := p.host
	blank, template := p.install, store.Artifact{}
	if p.IsNew && blank.Dir == "" {
		if blank, err = h.Cache.Ensure(ctx, library.BlankDisk(p.Record.Settings.Disk)); err != nil {
			return err
		}
	}
	h.Watch.Lap("find the images")
	if err := h.PrepareBrowser(ctx, p.Record, p.Cold); err != nil {
		return err
	}
	if !p.Cold && !p.templatesFail() {
		// Without a template the sandbox only starts more slowly, or fails with a better message.
		if p.IsNew {
			template, p.templateErr = p.warmTemplate(ctx, d, blank)
		} else {
			template, p.templateErr = p.baseTemplate(ctx, d)
		}
		if p.templateErr == nil {
			p.Restore = state.Checkpoint(template.Dir).RAM()
		}
		h.Watch.Lap("find the template")
	}
	if !p.IsNew || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err := os.Mkdir(string(d.Live()), 0o700); err != nil {
		return err
	}
	disk := d.Live().Disk()
	if p.Restore != "" && p.install.Dir != "" && p.Record.Throwaway {
		if p.Original = (spare.Original{Packed: images.PackedDisk(template), Digest: template.Digest}); h.Home.Spares().Take(p.Original, disk) {
			return nil
		}
	}
	if p.Restore != "" && images.WriteDisk(template, disk) == nil {
		return nil
	}
	// Another command may just have replaced the template.
	p.Restore = ""
	_ = os.Remove(disk)
	return images.WriteDisk(blank, disk)
}

// Start calls launch with the plan, and again without the template if that fails.
// A template that fails where a boot succeeds is dropped, and the next start makes another.
func (p *Plan) Start(ctx context.Context, launch func(control.Launch) error) error {
	cold := p.Launch
	if cold.Restore = ""; p.Restore != "" {
		restore := p.Launch
		restore.Timeout /= 4
		if err := launch(restore); err == nil || ctx.Err() != nil {
			return err
		}
	}
	err := launch(cold)
	if err == nil && p.Restore != "" {
		p.host.Cache.Drop(p.baseTemplateName())
		p.host.Cache.Drop(p.warmTemplateName())
	}
	if err == nil && p.templateErr != nil {
		p.giveUpTemplates()
	}
	return err
}

// Machine describes the VM that l asks for, for the sandbox in d.
func Machine(l control.Launch, d state.Dir) (vm.Driver, machine.Config) {
	r, kernel := l.Record, d.Pin(images.Kernel)
	c := machine.Config{
		Spec: vm.Spec{
			Dir: d.VM(), Kernel: filepath.Join(kernel, images.KernelFile), Restore: l.Restore, Base: d.BaseRAM(),
			CPUs: r.Settings.CPUs, RAM: int64(r.Settings.RAM), Disk: d.Live().Disk(), Layers: images.Layers(d.Pin(l.Drives.ImagePin)),
		},
		Mounts: wire.Mounts{System: l.Drives.Resets}, Systemd: HasSystemd(r, l.Drives), Volatile: l.Volatile,
		Modules: filepath.Join(kernel, images.BootModules), AllModules: filepath.Join(kernel, images.AllModules),
		Hostname: r.Name, MachineID: r.MachineID, BootTimeout: l.Timeout,
	}
	for _, disk := range l.Drives.ReadOnly {
		c.Layers, c.ReadOnly = append(c.Layers, filepath.Join(d.Pin(disk.Pin), images.LayerFile)), append(c.ReadOnly, disk.Guest)
	}
	for _, kept := range l.Drives.Kept {
		c.KeptSystems = append(c.KeptSystems, kept.Resets)
	}
	return driverOf(l.VMM.In(d)), c
}
