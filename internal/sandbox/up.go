package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
)

// UpOptions says how to bring a sandbox up.
type UpOptions struct {
	Flags Settings
	// Restart allows a reboot, if that is what it takes to apply the settings.
	Restart bool
	// Load reads a project's settings.
	Load func(project string) (config.File, error)

	// asIs is for commands that only need the sandbox running: they create none
	// by name, and take a running one as it is.
	asIs bool
}

// Outcome is what Up had to do.
type Outcome string

// The outcomes of Up.
const (
	Created   Outcome = "created"
	Started   Outcome = "started"
	Restarted Outcome = "restarted"
	Unchanged Outcome = "unchanged"
)

// Up creates or starts a sandbox, and returns once commands can run in it with
// the settings asked for. It updates t if another project took the name first.
func (m *Manager) Up(ctx context.Context, t *Target, opts UpOptions) (Outcome, error) {
	m.sweep()
	for {
		lock, err := m.lock(ctx, t.Name)
		if err != nil {
			return "", err
		}
		now := *t
		if !t.Named {
			now, _ = m.Target("", t.Project)
		}
		if now == *t {
			defer lock.release()
			return m.up(ctx, *t, opts, lock)
		}
		lock.release()
		*t = now
	}
}

func (m *Manager) up(ctx context.Context, t Target, opts UpOptions, lock nameLock) (Outcome, error) {
	d := m.dir(t.Name)
	r, err := d.read()
	if errors.Is(err, fs.ErrNotExist) && !m.exists(t.Name) {
		if opts.asIs && t.Named {
			return "", m.notFound(t.Name)
		}
		_, err := m.create(ctx, record{Name: t.Name, Project: t.Project}, opts, lock)
		return Created, err
	}
	if err != nil {
		return "", err
	}
	state, _ := d.probe(ctx)
	if state == Running && opts.asIs {
		return Unchanged, nil
	}
	want, err := r.with(opts)
	if err != nil {
		return "", err
	}
	if want.Settings.Disk != r.Settings.Disk {
		err := fmt.Errorf("%s has a disk of %v, and a disk's size is fixed", r.Name, r.Settings.Disk)
		return "", hint.With(err, "make another with `sandbox up NAME --disk %v`, and move files with `sandbox cp`", want.Settings.Disk)
	}

	outcome := Started
	switch changes := r.changes(want.Settings.Settings); {
	case state == Stopped:
	case state == Running && len(changes) == 0:
		return Unchanged, d.update(r, want)
	case state == Running && !opts.Restart:
		err := fmt.Errorf("%s is running with %s", r.Name, strings.Join(changes, ", and "))
		return "", hint.With(err, "add --restart to reboot it, which ends its processes and keeps its files")
	case !opts.Restart:
		return "", hint.With(fmt.Errorf("%s does not answer", r.Name), "stop it with `sandbox down %s`", r.Name)
	default:
		outcome = Restarted
	}
	// Whatever can fail without a boot does so before anything is stopped.
	l, err := m.prepare(ctx, want, d)
	if err == nil && outcome == Restarted {
		err = m.stop(ctx, r.Name, stopRequest{})
	}
	if err == nil {
		_, err = d.launch(ctx, l, lock)
	}
	return outcome, err
}

// with returns r as it would be after opts.
func (r record) with(opts UpOptions) (record, error) {
	file, err := opts.Load(r.Project)
	if err != nil {
		return record{}, err
	}
	r.Flags = opts.Flags.over(r.Flags)
	r.Settings, err = resolve(r.Flags, file)
	return r, err
}

// update writes nothing if nothing has changed, so that it works on a full disk.
func (d dir) update(old, now record) error {
	if now == old {
		return nil
	}
	return durable.WriteJSON(d.record(), now)
}

// create makes a sandbox and starts it. One that never ran holds nothing of the
// user's, so it is removed again if it does not start.
func (m *Manager) create(ctx context.Context, r record, opts UpOptions, lock nameLock) (*supervisorProcess, error) {
	r, err := r.with(opts)
	if err != nil {
		return nil, err
	}
	r.Version, r.Created = recordVersion, time.Now().UTC().Truncate(time.Second)
	d, staging := m.dir(r.Name), m.dir(newPrefix+r.Name)
	defer os.RemoveAll(string(staging))
	if err := errors.Join(os.RemoveAll(string(staging)), os.Mkdir(string(staging), 0o700)); err != nil {
		return nil, err
	}
	l, err := m.prepare(ctx, r, staging)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(durable.Sync(staging.disk()), durable.WriteJSON(staging.record(), l.Record)); err != nil {
		return nil, err
	}
	if err := durable.Rename(string(staging), string(d)); err != nil {
		return nil, err
	}
	supervisor, err := d.launch(ctx, l, lock)
	if err != nil {
		_, _ = d.discard()
	}
	return supervisor, err
}

// prepare puts all that r boots from into d, pulling what is missing.
func (m *Manager) prepare(ctx context.Context, r record, d dir) (launch, error) {
	driver, err := m.chooseDriver(r.Settings.Driver)
	if err != nil {
		return launch{}, err
	}
	hold, err := m.Store.Hold(ctx)
	if err != nil {
		return launch{}, err
	}
	defer hold.Close()
	library := m.library(driver)

	// The paths are relative to the sandbox, which may yet be renamed.
	pin := func(ctx context.Context, recipe store.Recipe) (store.Artifact, error) {
		return store.Artifact{Dir: recipe.Name}, m.pin(ctx, recipe, d.file(recipe.Name))
	}
	l := launch{Record: r}
	l.Record.VMM = driver
	if l.VMM, err = findVMM(ctx, driver, library, pin); err != nil {
		return launch{}, err
	}
	if _, err = pin(ctx, library.Kernel()); err != nil || r.Image != "" {
		return l, err
	}

	// The image and the disk are a sandbox's for life.
	image, err := m.Store.Ensure(ctx, library.Headless())
	if err != nil {
		return launch{}, err
	}
	blank, err := m.Store.Ensure(ctx, library.BlankDisk(r.Settings.Disk))
	if err != nil {
		return launch{}, err
	}
	l.Record.Image = image.Description
	if _, err := image.Pin(d.image(), m.copies()); err != nil {
		return launch{}, err
	}
	return l, images.WriteDisk(blank, d.disk())
}

// pin keeps the cache's artifact at path. If the cache has been cleared, the
// one that is there will do.
func (m *Manager) pin(ctx context.Context, recipe store.Recipe, path string) error {
	pinned, err := store.Load(path)
	if err == nil && pinned.Recipe == recipe.Revision {
		if cached, err := m.Store.Current(recipe.Name); err != nil || cached.Digest == pinned.Digest {
			return nil
		}
	}
	a, err := m.Store.Ensure(ctx, recipe)
	if err == nil {
		_, err = a.Pin(path, m.copies())
	}
	return err
}
