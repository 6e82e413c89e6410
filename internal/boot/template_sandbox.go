package boot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/desktop"
	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/vm"
	"github.com/sandbox/sandbox/internal/wire"
)

// A sandbox starts from one of two templates. A base template has booted but touched
// no drive, and so serves any disk. A warm one has gone on to mount an image over a
// blank disk and to run a few commands. It comes with that disk, and so serves only
// new sandboxes. Both are made from a sandbox's pinned files, and nothing else of it.
const baseKind, warmKind = "base template", "warm template"

// installKind is a warm template whose disk is a project's install instead of a blank one.
const installKind = warmKind + " of an install"

// warmUpScript brings the shell, and init's own code, into the template's RAM.
const warmUpScript = "/bin/true; /bin/bash -lc true"

// retryTemplates is how long a host that boots but cannot make templates goes without
// trying again. Each try costs a second boot. `prune` ends the wait.
const retryTemplates = time.Hour

func (p *Plan) baseTemplateName() string {
	name := fmt.Sprintf("%s%s-%dx%v", templatePrefix, p.VMM.Name, p.Record.Settings.CPUs, p.Record.Settings.RAM)
	if p.extraDrives > 0 {
		name += fmt.Sprint("+", p.extraDrives)
	}
	return name
}

func (p *Plan) warmTemplateName() string {
	name := strings.TrimSuffix(p.baseTemplateName()+"-"+p.install.Name, "-")
	if p.isServed {
		name += "-served"
	}
	if p.standBy().Workspace > 0 {
		name += "-project"
	}
	if p.standBy().Memory > 0 {
		name += "-memory"
	}
	name = fmt.Sprintf("%s-%s-%v", name, p.Drives.Image.Name(), p.Record.Settings.Disk)
	if HasSystemd(p.Record, p.Drives) {
		name += "-" + spec.Systemd
	}
	return name
}

// standBy counts the calls that even the shortest sandbox makes, for which its warm template has processes ready.
func (p *Plan) standBy() (calls wire.StandByRequest) {
	if p.Record.Project != "" {
		calls.Workspace = 2 // to send the project, and to look for changes
	}
	if p.Record.HasMemory() {
		calls.Memory = 3 // to collect and to deliver at the start, and to collect at the end
	}
	return calls
}

func (p *Plan) failureMark() string {
	if HasSystemd(p.Record, p.Drives) { // then the image's services are the likely cause, and not the host
		return p.host.Cache.Scratch(p.warmTemplateName() + ".failed")
	}
	return p.host.Cache.Scratch(p.baseTemplateName() + ".failed")
}

func (p *Plan) templatesFail() bool {
	mark, err := os.Stat(p.failureMark())
	return err == nil && time.Since(mark.ModTime()) < retryTemplates
}

func (p *Plan) giveUpTemplates() {
	// A lack of room is found out before any boot.
	if !errors.Is(p.templateErr, syscall.ENOSPC) && os.WriteFile(p.failureMark(), []byte(p.templateErr.Error()), 0o600) == nil {
		p.host.Report.Warnf("could not make a template (%v), so starts will be slower for an hour", p.templateErr)
	}
}

func (p *Plan) baseTemplate(ctx context.Context, d state.Dir) (store.Artifact, error) {
	return p.ensure(ctx, d, p.baseTemplateName(), baseKind, nil, func(ctx context.Context, driver vm.Driver, c machine.Config, out string) error {
		c.Bare = true
		if err := writeEmptyDisk(c.Disk); err != nil {
			return err
		}
		return saveMachine(ctx, driver, c, out, false, func(*machine.Machine) error { return nil })
	})
}

func (p *Plan) warmTemplate(ctx context.Context, d state.Dir, blank store.Artifact) (store.Artifact, error) {
	madeOf := []string{digest(d.Image()), blank.Digest}
	kind := warmKind
	if p.install.Dir != "" {
		kind = installKind
	}
	return p.ensure(ctx, d, p.warmTemplateName(), kind, madeOf, func(ctx context.Context, driver vm.Driver, c machine.Config, out string) error {
		base, err := p.baseTemplate(ctx, d)
		if err != nil {
			return err
		}
		if err := images.WriteDisk(blank, c.Disk); err != nil {
			return err
		}
		c.Restore, c.Volatile = state.Checkpoint(base.Dir).RAM(), true
		hasKernel := p.Drives.Image.Base == spec.E2BInterpreter
		err = saveMachine(ctx, driver, c, out, c.Systemd || hasKernel, func(m *machine.Machine) error {
			err := p.host.warmUp(ctx, m.Open, c)
			if err == nil && p.isServed {
				_ = WarmUpE2B(ctx, m.Open) // a client is told what its image lacks
			}
			if err == nil {
				_, _ = wire.StandBy.Call(ctx, m.Open, p.standBy()) // or else each call starts its own
			}
			if err != nil || !hasKernel {
				return err
			}
			return startInterpreter(ctx, m.Open)
		})
		if err != nil {
			p.host.Cache.Drop(base.Name) // which may be what failed
			return err
		}
		return images.PackDisk(c.Disk, out)
	})
}

func (h Host) warmUp(ctx context.Context, guest wire.Opener, c machine.Config) error {
	// The interface and the host's root certificates are the same for every sandbox.
	if err := gateway.Configure(ctx, h.Env, guest, wire.NetworkRequest{}); err != nil {
		return err
	}
	cmd := wire.Command{Args: []string{"sh", "-c", warmUpScript}}
	if _, err := wire.Run(ctx, guest, cmd, wire.Streams{Stdout: io.Discard, Stderr: io.Discard}); err != nil || !c.Systemd {
		return err
	}
	if err := AwaitServices(ctx, guest, c.BootTimeout); err != nil {
		return err
	}
	_, _ = desktop.Screenshot(ctx, guest) // if it has a desktop
	return awaitQuiet(ctx, guest)
}

// ensure returns a template, and has build make it from the sandbox's VM without its identity.
func (p *Plan) ensure(ctx context.Context, d state.Dir, name, kind string, madeOf []string, build func(context.Context, vm.Driver, machine.Config, string) error) (store.Artifact, error) {
	settings := p.Record.Settings
	return p.host.ensureTemplate(ctx, p.VMM.In(d), template{
		name: name, description: fmt.Sprintf("%s, --cpus %d --ram %v", kind, settings.CPUs, settings.RAM),
		madeOf: append(madeOf, digest(d.Pin(images.Kernel))),
		build: func(ctx context.Context, out, scratch string) error {
			defer p.host.Report.Spin("Saving a template, so that the next start is quick")()
			driver, c := Machine(p.Launch, d)
			c.Dir, c.Disk = state.Dir(scratch).VM(), state.Checkpoint(scratch).Disk()
			c.ReadOnly = make([]string, len(c.ReadOnly)) // each sandbox mounts its own
			c.Hostname, c.MachineID = "-", strings.Repeat("0", 32)
			if c.Systemd { // which takes neither of those
				c.Hostname, c.MachineID = "localhost", strings.Repeat("1", 32)
			}
			return build(ctx, driver, c, out)
		},
	})
}
