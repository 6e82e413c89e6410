package sandbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/wire"
)

// A template is a machine that was saved before it became any sandbox.
//
// A base template has booted but touched no drive, and so serves any disk. A
// warm one has gone on to mount an image over a blank disk and to run a few
// commands. It comes with that disk, and so serves only new sandboxes.
const templatePrefix = "template-"

const warmKind = "warm template"

// warmUp brings the shell, and the agent's own code, into the template's RAM.
const warmUp = "/bin/true; /bin/bash -lc true"

func (l launch) templateName() string {
	name := fmt.Sprintf("%s%s-%dx%v", templatePrefix, l.VMM.Name, l.Record.Settings.CPUs, l.Record.Settings.RAM)
	if l.Extra > 0 {
		name += fmt.Sprint("+", l.Extra)
	}
	return name
}

func (l launch) warmTemplateName() string {
	name := fmt.Sprintf("%s-%s-%v", l.templateName(), l.Drives.Image.Name(), l.Record.Settings.Disk)
	if l.hasSystemd() {
		name += "-" + Systemd
	}
	return name
}

// thisBuild identifies the agent that a template made now would hold.
func thisBuild() string { return machine.Build("/proc/self/exe") }

func isStaleTemplate(a store.Artifact) bool {
	return strings.HasPrefix(a.Name, templatePrefix) && a.Source != thisBuild()
}

func (m *Manager) dropTemplates(l launch) {
	m.Store.Drop(l.templateName())
	m.Store.Drop(l.warmTemplateName())
}

// A host that boots but cannot make templates would try at every start, and so
// pay for two boots. It tries again after retryTemplates, or after a prune.
const retryTemplates = time.Hour

func (m *Manager) failureMark(l launch) string {
	if l.hasSystemd() { // then the image's services are the likely cause, and not the host
		return m.Store.Scratch(l.warmTemplateName() + ".failed")
	}
	return m.Store.Scratch(l.templateName() + ".failed")
}

func (m *Manager) templatesFail(l launch) bool {
	mark, err := os.Stat(m.failureMark(l))
	return err == nil && time.Since(mark.ModTime()) < retryTemplates
}

func (m *Manager) giveUpTemplates(l launch, cause error) {
	// A lack of room is found out before any boot.
	if !errors.Is(cause, syscall.ENOSPC) && os.WriteFile(m.failureMark(l), []byte(cause.Error()), 0o600) == nil {
		m.Report.Warnf("could not make a template (%v), so starts will be slower for an hour", cause)
	}
}

// template returns the template for the sandbox in d: the warm one if it is
// about to get the blank disk, else the base one. It makes what is missing.
func (m *Manager) template(ctx context.Context, l launch, d dir, blank *store.Artifact) (store.Artifact, error) {
	vmm := digest(d.file(l.VMM.Name))
	if filepath.IsAbs(l.VMM.Path) {
		vmm = machine.Build(l.VMM.Path)
	}
	t := templater{m, l, d, thisBuild(), nil}
	t.madeOf = []string{t.build, vmm, digest(d.file(images.Kernel)), machine.CPU(), machine.HostKernel()}
	if blank == nil {
		return t.base(ctx)
	}
	return t.warm(ctx, *blank)
}

func digest(pinned string) string {
	a, _ := store.Load(pinned)
	return a.Digest
}

// templater makes templates from a sandbox's pinned files, and nothing else of it.
type templater struct {
	*Manager
	launch launch
	dir    dir
	build  string
	madeOf []string
}

func (t templater) base(ctx context.Context) (store.Artifact, error) {
	return t.ensure(ctx, t.launch.templateName(), "base template", nil, func(ctx context.Context, c machine.Config, out string) error {
		c.Bare = true
		if err := os.WriteFile(c.Disk, make([]byte, 512), 0o600); err != nil {
			return err
		}
		return t.save(ctx, c, out, func(*machine.Machine) error { return nil })
	})
}

func (t templater) warm(ctx context.Context, blank store.Artifact) (store.Artifact, error) {
	madeOf := []string{digest(t.dir.image()), blank.Digest}
	return t.ensure(ctx, t.launch.warmTemplateName(), warmKind, madeOf, func(ctx context.Context, c machine.Config, out string) error {
		base, err := t.base(ctx)
		if err != nil {
			return err
		}
		if err := images.WriteDisk(blank, c.Disk); err != nil {
			return err
		}
		c.Restore, c.Volatile = checkpoint(base.Dir).ram(), true
		err = t.save(ctx, c, out, func(m *machine.Machine) error {
			// The interface and the host's roots are the same for every sandbox.
			if err := gateway.Configure(ctx, m.Open, wire.NetworkRequest{}); err != nil {
				return err
			}
			cmd := wire.Command{Args: []string{"sh", "-c", warmUp}}
			_, err := wire.Run(ctx, m.Open, cmd, wire.Streams{Stdout: io.Discard, Stderr: io.Discard})
			if c.Systemd && err == nil {
				err = warmSystemd(ctx, m.Open, c.BootTimeout)
			}
			return err
		})
		if err != nil {
			t.Store.Drop(base.Name) // which may be what failed
			return err
		}
		return images.PackDisk(c.Disk, out)
	})
}

// ensure returns the named template, and has fill make it if what it would be
// made of has changed, or if it has been tampered with.
func (t templater) ensure(ctx context.Context, name, kind string, madeOf []string, fill func(context.Context, machine.Config, string) error) (store.Artifact, error) {
	_, c := t.launch.machine(t.dir)
	build := func(ctx context.Context, out, scratch string) error {
		if err := machine.CheckRoom(out, c.RAM); err != nil {
			return err
		}
		c.Dir, c.Disk = filepath.Join(scratch, "vm"), filepath.Join(scratch, "disk.img")
		c.ReadOnly = make([]string, len(c.ReadOnly)) // each sandbox mounts its own
		c.Hostname, c.MachineID = "-", strings.Repeat("0", 32)
		if c.Systemd { // which takes neither
			c.Hostname, c.MachineID = "localhost", strings.Repeat("1", 32)
		}
		return fill(ctx, c, out)
	}
	settings := t.launch.Record.Settings
	recipe := store.Recipe{
		Name: name, Volatile: true,
		Revision: fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, t.madeOf, madeOf))),
		Plan: func(context.Context) (store.Plan, error) {
			description := fmt.Sprintf("%s, --cpus %d --ram %v", kind, settings.CPUs, settings.RAM)
			return store.Plan{Source: t.build, Description: description, Build: build}, nil
		},
	}
	a, err := t.Store.Ensure(ctx, recipe)
	if err == nil && a.Touched() {
		t.Store.Drop(name)
		return t.Store.Ensure(ctx, recipe)
	}
	return a, err
}

// save boots c, lets use have it, and saves it in out.
func (t templater) save(ctx context.Context, c machine.Config, out string, use func(*machine.Machine) error) error {
	defer t.Report.Spin("Saving a template, so that the next start is quick")()
	driver, _ := t.launch.machine(t.dir)
	m, err := machine.Boot(ctx, driver, c)
	if err != nil {
		return err
	}
	defer m.Kill()
	if err := use(m); err != nil {
		return err
	}
	// Where nothing is running that could write, a start is spared the thaw.
	flush := wire.Sync
	if c.Systemd && !c.Bare {
		flush = wire.Freeze
	}
	if _, err := wire.Flush.Call(ctx, m.Open, flush); err != nil {
		return err
	}
	if err := m.Pause(ctx); err != nil {
		return err
	}
	return m.Save(ctx, checkpoint(out).ram())
}
