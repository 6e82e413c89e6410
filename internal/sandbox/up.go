package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/spec"
)

// UpOptions says how to bring a sandbox up.
type UpOptions struct {
	Flags Settings
	// ReadOnly, unless it is nil, replaces the read-only disks that were asked for before.
	ReadOnly []spec.ReadOnlyDisk
	// Restart allows a reboot, if that is what it takes to apply the settings.
	Restart bool
	// Cold boots the kernel instead of restoring a template.
	Cold bool
	// Memory is the folder of the vault, if it is not the project's.
	Memory string
	// Mounts are added to its live folders.
	Mounts []spec.Mount
	// Leave applies to the end of a throwaway, and to the state that a snapshot replaces.
	Leave Leave
	// KeepsWork has a throwaway stay as a stopped sandbox unless it is told to Finish.
	KeepsWork bool
	// Load reads a project's settings.
	Load func(project string) (config.File, error)

	// asIs is for commands that only need the sandbox running: they create none
	// by name, and take a running one as it is.
	asIs bool
	// swap, if set, replaces the system; see Reset.
	swap *systemSwap
	// signIn, if set, is all that the guest is granted, whatever the user's file says.
	signIn *Network
}

// Outcome is what Up had to do.
type Outcome string

// The outcomes of Up.
const (
	Created   Outcome = "created"
	Started   Outcome = "started"
	Resumed   Outcome = "resumed"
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
			outcome, err := m.up(ctx, *t, opts, lock)
			if err == nil {
				err = m.mountForUp(ctx, t.Name, opts)
			}
			if lock.release(); err == nil {
				err = m.awaitBoot(ctx, t.Name, opts)
			}
			return outcome, err
		}
		lock.release()
		*t = now
	}
}

func (m *Manager) up(ctx context.Context, t Target, opts UpOptions, lock nameLock) (Outcome, error) {
	if !m.exists(t.Name) {
		if opts.asIs && t.Named {
			return "", m.notFound(t.Name)
		}
		own, _ := m.Target("", t.Project)
		_, err := m.create(ctx, record{Name: t.Name, Project: t.Project, Own: own.Name == t.Name}, opts, lock)
		return Created, err
	}
	m.spendReserve()
	d, outcome := m.dir(t.Name), Unchanged
	state, _ := d.probe(ctx)
	if state == Suspended {
		resumed, err := m.resumeForUp(ctx, d, lock, opts)
		if err != nil {
			return "", err
		}
		if state = Stopped; resumed {
			state, outcome = Running, Resumed
		}
	}
	if state == Running && opts.asIs && opts.swap == nil {
		return outcome, nil
	}
	r, err := d.read()
	if err = cmp.Or(err, m.checkReplaced(r)); err != nil {
		return "", err
	}
	asked := r
	if opts.swap != nil && opts.swap.backTo != nil {
		asked.Flags = r.Flags.withSystemOf(opts.swap.backTo.Flags)
	}
	want, err := m.settings(ctx, asked, opts)
	if err != nil {
		return "", err
	}
	if want.Settings.Disk != r.Settings.Disk {
		err := fmt.Errorf("%s has a disk of %v, and a disk's size is fixed", r.Name, r.Settings.Disk)
		return "", hint.With(err, "make another with `sandbox up NAME --disk %v`, and move files with `sandbox cp`", want.Settings.Disk)
	}
	if want.Memory, err = m.findMemory(ctx, r, opts); err != nil {
		return "", err
	}
	drives, err := m.driveChanges(ctx, d, want, opts)
	if err != nil {
		return "", err
	}

	switch changes := slices.Concat(r.changes(want.Settings.Settings), r.memoryChange(want.Memory), drives); {
	case state == Stopped:
		outcome = Started
	case state == Running && d.isFrozen(ctx, awakeRequest{Limit: silenceLimit(), Now: true}):
		if outcome = Restarted; !opts.Restart {
			return "", d.errFrozen(whyFrozen)
		}
	case state == Running && len(changes) == 0:
		return outcome, m.reconfigure(ctx, r, want)
	case state == Running && !opts.Restart:
		err := fmt.Errorf("%s is running with %s", r.Name, strings.Join(changes, ", and "))
		return "", hint.With(err, "add --restart to reboot it, which ends its processes and keeps its files")
	case !opts.Restart:
		return "", errUnresponsive(r.Name)
	default:
		outcome = Restarted
	}
	// Whatever can fail without a boot does so before anything is stopped.
	g, err := m.grantFor(ctx, r, want)
	if err != nil {
		return "", err
	}
	s, err := m.prepare(ctx, want, d, opts)
	if err != nil {
		return "", err
	}
	defer s.close()
	s.Grant = g
	if outcome == Restarted {
		// Notes that cannot be saved stay on the disk, and the start says what is wrong.
		if err := m.stop(ctx, r.Name, stopRequest{}); err != nil {
			return "", err
		}
	}
	_, err = m.start(ctx, s, lock)
	return outcome, err
}

// reconfigure applies to a running sandbox the settings that need no reboot.
func (m *Manager) reconfigure(ctx context.Context, old, now record) error {
	d := m.dir(now.Name)
	if old.Browser == nil {
		if err := m.prepareBrowser(ctx, now, false); err != nil {
			return err
		}
	}
	if err := m.regrant(ctx, old, now); err != nil {
		return err
	}
	if now.Settings.Idle != old.Settings.Idle {
		if _, err := idleService.Call(ctx, d.dial, now.Settings.Idle); err != nil {
			return err
		}
	}
	return d.update(old, now)
}

// with returns r as it would be after opts.
func (r record) with(opts UpOptions) (record, error) {
	file, err := opts.Load(r.Project)
	if err != nil {
		return record{}, err
	}
	if !r.Own {
		file.Ports = nil // only one sandbox can have them
	}
	if r.Additions = (images.Additions{Packages: file.Packages, Setup: file.Setup}); opts.ReadOnly != nil {
		r.ReadOnly = opts.ReadOnly
	}
	if r.Tools, err = file.ToolSpecs(); err != nil {
		return record{}, err
	}
	if r.Browser, err = BrowserGrant(file.BrowserGrant()); err != nil {
		return record{}, err
	}
	r.Flags = opts.Flags.over(r.Flags)
	r.Settings, err = resolve(r.Flags, file)
	return r, err
}

// update writes nothing if nothing has changed, so that it works on a full disk.
func (d dir) update(old, now record) error {
	if reflect.DeepEqual(now, old) {
		return nil
	}
	return durable.WriteJSON(d.record(), now)
}

// create makes a sandbox and starts it. One that never ran holds nothing of the
// user's, so it is removed again if it does not start.
func (m *Manager) create(ctx context.Context, r record, opts UpOptions, lock nameLock) (_ *supervisorProcess, err error) {
	if r.Project != "" {
		if r.ProjectKey, err = m.projects().Key(r.Project); err != nil {
			return nil, err
		}
	}
	if r, err = m.settings(ctx, r, opts); err != nil {
		return nil, err
	}
	if r.Memory, err = m.findMemory(ctx, r, opts); err != nil {
		return nil, err
	}
	if err := m.checkProject(ctx, r, opts); err != nil {
		return nil, err
	}
	g, err := m.grantFor(ctx, record{}, r)
	if err != nil {
		return nil, err
	}
	var s *start
	defer func() { s.close() }()
	err = m.stage(r, func(staging dir, r record) (record, error) {
		if s, err = m.prepare(ctx, r, staging, opts); err != nil {
			return r, err
		}
		return s.Record, staging.live().setDrives(s.Drives)
	})
	if err != nil {
		return nil, err
	}
	m.Watch.Lap("create the sandbox")
	s.NoPush, s.Grant, s.Volatile = opts.Leave.NoPush, g, r.Throwaway && !opts.KeepsWork
	supervisor, err := m.start(ctx, s, lock)
	if err != nil {
		_, _ = m.dir(r.Name).discard()
	}
	return supervisor, err
}

// stage gives r an identity of its own, has fill make its directory under
// another name, and then makes it appear all at once.
func (m *Manager) stage(r record, fill func(staging dir, r record) (record, error)) error {
	id := make([]byte, 16)
	_, _ = rand.Read(id)
	r.Version, r.Created, r.MachineID = recordVersion, time.Now().UTC().Truncate(time.Second), hex.EncodeToString(id)
	staging := m.dir(newPrefix + r.Name)
	defer os.RemoveAll(string(staging))
	if err := errors.Join(os.RemoveAll(string(staging)), os.Mkdir(string(staging), 0o700)); err != nil {
		return err
	}
	r, err := fill(staging, r)
	if err != nil {
		return err
	}
	if !r.Throwaway {
		err = errors.Join(durable.Sync(staging.disk()), durable.Sync(string(staging.live())), durable.Sync(staging.image()))
	}
	if err := errors.Join(err, durable.WriteJSON(staging.record(), r)); err != nil {
		return err
	}
	return durable.Rename(string(staging), string(m.dir(r.Name)))
}
