package images

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/gateway/mirrors"
	"github.com/sandbox/sandbox/internal/images/rootfs"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/vm"
	"github.com/sandbox/sandbox/internal/wire"
)

const builderRAM = 1 << 30

// builder boots the VMs in which packages' scripts and mkfs run, so that none of that runs on the
// host. These VMs have no network and get no secrets.
type builder struct {
	driver     vm.Driver
	kernel     store.Artifact
	initBinary string
	scratch    string
}

func (l *Library) newBuilder(ctx context.Context, scratch string) (builder, error) {
	kernel, err := l.Store.Ensure(ctx, l.Kernel())
	if err != nil {
		return builder{}, err
	}
	driver, err := l.Driver(ctx)
	return builder{driver, kernel, l.Init, scratch}, err
}

func (b builder) disk() string { return filepath.Join(b.scratch, "disk.img") }

// boot starts a VM on layers, with an empty b.disk() as its /dev/vda.
func (b builder) boot(ctx context.Context, layers []string, diskSize int64) (*machine.Machine, error) {
	if err := errors.Join(os.WriteFile(b.disk(), nil, 0o600), os.Truncate(b.disk(), diskSize)); err != nil {
		return nil, err
	}
	return machine.Boot(ctx, b.driver, b.config(layers))
}

func (b builder) config(layers []string) machine.Config {
	return machine.Config{
		Spec: vm.Spec{
			Dir: filepath.Join(b.scratch, "vm"), Kernel: b.kernel.Path(KernelFile),
			CPUs: min(runtime.NumCPU(), 2), RAM: builderRAM, Disk: b.disk(), Layers: layers,
		},
		Modules: b.kernel.Path(BootModules), Init: b.initBinary, Hostname: "localhost", Scratch: true,
	}
}

// install runs script on tree, laid over the layers below, and applies the changes that it
// makes. It calls advance for each package that dpkg sets up, and returns the mirrors of the result.
func (b builder) install(ctx context.Context, below []string, tree *rootfs.Tree, script string, advance func(int64)) (mirrors.Set, error) {
	layer := filepath.Join(b.scratch, LayerFile)
	if err := tree.WriteEROFS(ctx, layer); err != nil {
		return nil, err
	}
	defer os.Remove(layer)
	m, err := b.boot(ctx, append(below, layer), 1<<20)
	if err != nil {
		return nil, err
	}
	defer m.Kill()
	if err := runDpkg(ctx, m, script, advance, "Setting up "); err != nil {
		return nil, err
	}
	const export = "tar --create --format=posix --numeric-owner --xattrs --xattrs-include='*' --blocking-factor=512 -C " + wire.ScratchDir + " ."
	if err := readScript(ctx, m, export, tree.Overlay); err != nil {
		return nil, err
	}
	return queryMirrors(ctx, m)
}

// runDpkg runs a script that installs packages, and calls advance for each line that begins with one of steps.
func runDpkg(ctx context.Context, m *machine.Machine, script string, advance func(int64), steps ...string) error {
	return readScript(ctx, m, script, func(output io.Reader) error {
		for lines := bufio.NewScanner(output); lines.Scan(); {
			if slices.ContainsFunc(steps, func(step string) bool { return strings.HasPrefix(lines.Text(), step) }) {
				advance(1)
			}
		}
		return nil
	})
}

// readScript runs script while read consumes its output.
func readScript(ctx context.Context, m *machine.Machine, script string, read func(io.Reader) error) error {
	r, w := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		err := m.Script(ctx, script, w)
		_ = w.CloseWithError(err)
		ended <- err
	}()
	if err := read(r); err != nil {
		_ = r.Close()
		return err
	}
	_, _ = io.Copy(io.Discard, r)
	return <-ended
}
