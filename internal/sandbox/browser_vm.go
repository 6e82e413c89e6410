package sandbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/browser/chromium"
	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/vm"
	"github.com/sandbox/sandbox/internal/wire"
)

// A browser's VM is no sandbox. It has the desktop's image without its systemd,
// and no disk: all that it writes stays in its RAM, which no file has.
const (
	browserCPUs = 2
	browserRAM  = 2 * spec.GiB
	// noDisk is the one sector that a VMM must have to write to. A lease removes its name.
	noDisk = "no-disk"
)

// browserKit is all that a browser's VM is made of, in the cache.
type browserKit struct {
	*Manager
	vmm           vmm
	kernel, image store.Artifact
	timeout       time.Duration
}

// withBrowserKit holds the cache while use makes something with the kit. A VM
// that runs has its files open, and so needs no hold.
func (m *Manager) withBrowserKit(ctx context.Context, r record, use func(browserKit) error) error {
	hold, err := m.Store.Hold(ctx)
	if err != nil {
		return err
	}
	defer hold.Close()
	library, k := m.library(r.VMM), browserKit{Manager: m}
	kernel := library.Kernel()
	if k.timeout, err = bootTimeout(); err == nil && r.Settings.Kernel != "" {
		kernel, err = images.OwnKernel(r.Settings.Kernel)
	}
	if err == nil {
		k.vmm, err = findVMM(ctx, r.VMM, library, m.Store.Ensure)
	}
	if err == nil {
		k.kernel, err = m.Store.Ensure(ctx, kernel)
	}
	if err == nil {
		k.image, err = library.Image(ctx, images.Spec{Base: images.Desktop}, m.Store.Ensure)
	}
	if err != nil {
		return err
	}
	return use(k)
}

// chromiumCommand has Chromium's DevTools pipe as its standard input and output.
// Its profile is in RAM, and what it prints, which may quote a page, goes nowhere.
func chromiumCommand(headless bool) wire.Command {
	const script = `exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1`
	return wire.Command{
		Args: append([]string{"sh", "-c", script, "sh"}, chromium.Flags("/dev/shm/profile", headless)...),
		Env:  []string{"XDG_CONFIG_HOME=/dev/shm/config", "XDG_CACHE_HOME=/dev/shm/cache", "TMPDIR=/dev/shm"},
		Dir:  "/",
	}
}

func setBrowserPolicy(ctx context.Context, guest wire.Opener) error {
	cmd := wire.Command{Args: []string{"tee", chromium.PolicyFile}, User: "0", Dir: "/"}
	exit, err := wire.Run(ctx, guest, cmd, wire.Streams{Stdin: strings.NewReader(chromium.Policy), Stdout: io.Discard, Stderr: io.Discard})
	if err == nil && exit.Status != 0 {
		err = errors.New("could not write " + chromium.PolicyFile)
	}
	return err
}

// boot starts a machine in dir, from the template's RAM if there is one.
func (k browserKit) boot(ctx context.Context, dir, restore string) (*machine.Machine, error) {
	c := machine.Config{
		Spec: vm.Spec{
			Dir: filepath.Join(dir, "vm"), Kernel: k.kernel.Path(images.KernelFile), Restore: restore,
			CPUs: browserCPUs, RAM: int64(browserRAM), Disk: filepath.Join(dir, noDisk), Layers: images.Layers(k.image.Dir),
		},
		Modules: k.kernel.Path(images.BootModules), Hostname: "localhost", Scratch: true, BootTimeout: k.timeout,
	}
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(c.Disk, make([]byte, 512), 0o600)); err != nil {
		return nil, err
	}
	m, err := machine.Boot(ctx, k.vmm.driver(), c)
	if err != nil || restore != "" {
		return m, err
	}
	err = gateway.Configure(ctx, m.Open, wire.NetworkRequest{})
	if err == nil {
		err = setBrowserPolicy(ctx, m.Open)
	}
	if err != nil {
		m.Kill()
		return nil, err
	}
	return m, nil
}

func (k browserKit) templateName() string { return templatePrefix + k.vmm.Name + "-browser" }

// template returns a machine whose Chromium has started, and has never had a network.
func (k browserKit) template(ctx context.Context) (store.Artifact, error) {
	vmm := cmp.Or(digest(k.vmm.Path), machine.Build(k.vmm.Path))
	madeOf := []string{thisBuild(), vmm, k.kernel.Digest, k.image.Digest, machine.CPU(), machine.HostKernel(), gateway.RootsDigest()}
	recipe := store.Recipe{
		Name: k.templateName(), Volatile: true, Revision: fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(madeOf, "\n")))),
		Plan: func(context.Context) (store.Plan, error) {
			return store.Plan{Source: thisBuild(), Description: "browser template", Build: k.buildTemplate}, nil
		},
	}
	a, err := k.Store.Ensure(ctx, recipe)
	if err == nil && a.Touched() {
		k.Store.Drop(recipe.Name)
		return k.Store.Ensure(ctx, recipe)
	}
	return a, err
}

func (k browserKit) buildTemplate(ctx context.Context, out, scratch string) error {
	if err := machine.CheckRoom(out, int64(browserRAM)); err != nil {
		return err
	}
	_, finish := k.Report.Task("Saving a template of the browser, so that a lease starts quickly", 0)
	defer finish()
	patience := 5 * k.timeout
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("no Chromium has started within %v", patience))
	defer cancel()
	m, err := k.boot(ctx, scratch, "")
	if err != nil {
		return err
	}
	defer m.Kill()
	b, err := chromium.Attach(ctx, wire.JoinResident(m.Open, chromiumCommand(true)), chromium.Options{})
	if err != nil {
		return err
	}
	defer b.Close()
	if err := b.WarmUp(ctx); err != nil {
		return err
	}
	if err := awaitQuiet(ctx, m.Open); err != nil {
		return err
	}
	// Frozen, no process of a copy runs before its kernel has new random numbers.
	if err := m.Freeze(ctx); err != nil {
		return err
	}
	return m.Save(ctx, checkpoint(out).ram())
}

// start restores the template, or where that fails or cold is set, boots.
func (k browserKit) start(ctx context.Context, dir string, cold bool) (*machine.Machine, error) {
	defer os.Remove(filepath.Join(dir, noDisk))
	if cold {
		return k.boot(ctx, dir, "")
	}
	template, err := k.template(ctx)
	if err == nil {
		var m *machine.Machine
		if m, err = k.boot(ctx, dir, checkpoint(template.Dir).ram()); err == nil {
			return m, nil
		}
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	k.Report.Warnf("a browser boots, since its template has failed: %v", err)
	m, err := k.boot(ctx, dir, "")
	if err == nil {
		k.Store.Drop(k.templateName())
	}
	return m, err
}

// browserVM is a browser.Machine.
type browserVM struct {
	net.Conn
	*gateway.Gateway
	machine *machine.Machine
	stop    context.CancelFunc
}

// connectBrowser gives m the gateway g, and joins its Chromium.
func connectBrowser(m *machine.Machine, g *gateway.Gateway) *browserVM {
	ctx, stop := context.WithCancel(context.Background())
	b := &browserVM{wire.JoinResident(m.Open, chromiumCommand(true)), g, m, stop}
	b.Allow(policy.Policy{Mode: policy.None})
	go func() {
		_, _ = wire.Packets.Converse(ctx, m.Open, wire.None{}, func(s *wire.Stream) (wire.None, error) { return wire.None{}, g.Serve(s) })
	}()
	go func() { _ = m.KeepClock(ctx) }()
	go func() {
		select {
		case <-m.Done():
		case <-m.Lost():
		}
		_ = b.Close()
	}()
	return b
}

func (b *browserVM) Allow(p policy.Policy) { b.Grant(gateway.Access{Policy: p}) }

func (b *browserVM) Close() error {
	b.stop()
	b.machine.Kill()
	return b.Conn.Close()
}
