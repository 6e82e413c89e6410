package boot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/browser/chromium"
	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/vm"
	"github.com/sandbox/sandbox/internal/wire"
)

// A browser's VM is no sandbox. It has the desktop's image without its systemd,
// and no disk: all that it writes stays in its RAM, which no file has.
const (
	browserCPUs = 2
	browserRAM  = 2 * spec.GiB
	// browserDisk is an empty drive, whose name is removed once the VM runs.
	browserDisk = "no-disk"
)

// browserFiles are all that a browser's VM is made of, in the cache.
type browserFiles struct {
	Host
	vmm           state.VMM
	kernel, image store.Artifact
	timeout       time.Duration
}

// withBrowserFiles keeps the files in the cache while use runs. A VM that has started has them open.
func (h Host) withBrowserFiles(ctx context.Context, r state.Record, use func(browserFiles) error) error {
	return h.withLibrary(ctx, r.VMM, func(library *images.Library, driver string) error {
		f := browserFiles{Host: h}
		kernel, err := kernelRecipe(library, r.Settings.Settings)
		if err == nil {
			f.timeout, err = h.Timeout()
		}
		if err == nil {
			f.vmm, err = h.findVMM(ctx, driver, library, h.Cache.Ensure)
		}
		if err == nil {
			f.kernel, err = h.Cache.Ensure(ctx, kernel)
		}
		if err == nil {
			f.image, err = library.Image(ctx, images.Spec{Base: spec.Desktop}, h.Cache.Ensure)
		}
		if err != nil {
			return err
		}
		return use(f)
	})
}

// PrepareBrowser makes what the browsers of r start from, so that the user sees
// that work and the agent does not wait for it. If it fails, a lease tries again.
func (h Host) PrepareBrowser(ctx context.Context, r state.Record, cold bool) error {
	if r.Browser == nil {
		return nil
	}
	err := h.withBrowserFiles(ctx, r, func(f browserFiles) (err error) {
		if !cold {
			_, err = f.template(ctx)
		}
		return err
	})
	if err != nil && ctx.Err() == nil {
		h.Report.Warnf("the browser is not ready: %v", err)
	}
	h.Watch.Lap("find the browser's template")
	return context.Cause(ctx)
}

// StartBrowser starts the VM of a browser for r, in dir. It restores the template or, if that fails or cold is set, boots.
func (h Host) StartBrowser(ctx context.Context, r state.Record, dir string, cold bool) (m *machine.Machine, err error) {
	defer os.Remove(filepath.Join(dir, browserDisk))
	err = h.withBrowserFiles(ctx, r, func(f browserFiles) error {
		if !cold {
			template, err := f.template(ctx)
			if err == nil {
				m, err = f.start(ctx, dir, state.Checkpoint(template.Dir).RAM())
			}
			if err == nil || ctx.Err() != nil {
				return err
			}
			h.Report.Warnf("a browser boots, since its template has failed: %v", err)
		}
		if m, err = f.start(ctx, dir, ""); err == nil && !cold {
			h.Cache.Drop(f.templateName())
		}
		return err
	})
	return m, err
}

// ChromiumCommand has Chromium's DevTools pipe as its standard input and output.
// Its profile is in RAM, and what it prints, which may quote a page, goes nowhere.
func ChromiumCommand(headless bool) wire.Command {
	const script = `exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1`
	return wire.Command{
		Args: append([]string{"sh", "-c", script, "sh"}, chromium.Flags("/dev/shm/profile", headless)...),
		Env:  []string{"XDG_CONFIG_HOME=/dev/shm/config", "XDG_CACHE_HOME=/dev/shm/cache", "TMPDIR=/dev/shm"},
		Dir:  "/",
	}
}

// SetChromiumPolicy writes Chromium's managed policy into a guest.
func SetChromiumPolicy(ctx context.Context, guest wire.Opener) error {
	cmd := wire.Command{Args: []string{"tee", chromium.PolicyFile}, User: "0", Dir: "/"}
	exit, err := wire.Run(ctx, guest, cmd, wire.Streams{Stdin: strings.NewReader(chromium.Policy), Stdout: io.Discard, Stderr: io.Discard})
	if err == nil && exit.Status != 0 {
		err = errors.New("could not write " + chromium.PolicyFile)
	}
	return err
}

// config makes dir and the empty drive, and describes the VM.
func (f browserFiles) config(dir, restore string) (machine.Config, error) {
	c := machine.Config{
		Spec: vm.Spec{
			Dir: state.Dir(dir).VM(), Kernel: f.kernel.Path(images.KernelFile), Restore: restore,
			CPUs: browserCPUs, RAM: int64(browserRAM), Disk: filepath.Join(dir, browserDisk), Layers: images.Layers(f.image.Dir),
		},
		Modules: f.kernel.Path(images.BootModules), Hostname: "localhost", Scratch: true, BootTimeout: f.timeout,
	}
	return c, errors.Join(os.MkdirAll(dir, 0o700), writeEmptyDisk(c.Disk))
}

func (f browserFiles) start(ctx context.Context, dir, restore string) (*machine.Machine, error) {
	c, err := f.config(dir, restore)
	if err != nil {
		return nil, err
	}
	m, err := machine.Boot(ctx, driverOf(f.vmm), c)
	if err != nil || restore != "" {
		return m, err
	}
	if err := f.setUpBrowser(ctx, m.Open); err != nil {
		m.Kill()
		return nil, err
	}
	return m, nil
}

func (h Host) setUpBrowser(ctx context.Context, guest wire.Opener) error {
	if err := gateway.Configure(ctx, h.Env, guest, wire.NetworkRequest{}); err != nil {
		return err
	}
	return SetChromiumPolicy(ctx, guest)
}

func (f browserFiles) templateName() string { return templatePrefix + f.vmm.Name + "-browser" }

// template returns a machine whose Chromium has started, and has never had a network.
func (f browserFiles) template(ctx context.Context) (store.Artifact, error) {
	return f.ensureTemplate(ctx, f.vmm, template{
		name: f.templateName(), description: "browser template",
		madeOf: []string{f.kernel.Digest, f.image.Digest, gateway.RootsDigest(f.Env)}, build: f.buildTemplate,
	})
}

func (f browserFiles) buildTemplate(ctx context.Context, out, scratch string) error {
	_, finish := f.Report.Task("Saving a template of the browser, so that a lease starts quickly", 0)
	defer finish()
	timeout := 5 * f.timeout
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no Chromium has started within %v", timeout))
	defer cancel()
	c, err := f.config(scratch, "")
	if err != nil {
		return err
	}
	disconnect := func() {}
	defer func() { disconnect() }()
	return saveMachine(ctx, driverOf(f.vmm), c, out, true, func(m *machine.Machine) error {
		if err := f.setUpBrowser(ctx, m.Open); err != nil {
			return err
		}
		b, err := chromium.Attach(ctx, wire.JoinResident(m.Open, ChromiumCommand(true)), chromium.Options{})
		if err != nil {
			return err
		}
		disconnect = func() { b.Close() }
		if err := b.WarmUp(ctx); err != nil {
			return err
		}
		return awaitQuiet(ctx, m.Open)
	})
}
