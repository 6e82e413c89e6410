package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/wire"
)

// Suspend saves a running sandbox with its processes, and frees its memory. It
// returns the state that it found the sandbox in.
func (m *Manager) Suspend(ctx context.Context, name string) (State, error) {
	lock, err := m.lockExisting(ctx, name)
	if err != nil {
		return "", err
	}
	defer lock.release()
	d := m.dir(name)
	if r, err := d.read(); err != nil || r.Throwaway {
		return "", errors.Join(err, errThrowaway(r))
	}
	state, _ := d.probe(ctx)
	if state == Stopped || state == Suspended {
		return state, nil
	}
	defer m.Report.Spin("Suspending " + name)()
	if err := d.suspend(ctx, state); err != nil {
		return "", fmt.Errorf("suspend %s: %w", name, err)
	}
	return state, nil
}

func (d dir) suspend(ctx context.Context, state State) error {
	if err := d.save(ctx, state, d.live()); err != nil {
		return err
	}
	return d.waitGone(ctx)
}

func errThrowaway(r record) error {
	if !r.Throwaway {
		return nil
	}
	return hint.With(fmt.Errorf("%s lasts only as long as its `sandbox run`", r.Name), "keep a copy with `sandbox fork %s NEW`", r.Name)
}

// resumeForUp resumes with the network and the tools that opts asks for. To
// change them afterwards would leave its processes a moment with the old ones.
func (m *Manager) resumeForUp(ctx context.Context, d dir, lock nameLock, opts UpOptions) (bool, error) {
	old, err := d.read()
	if err != nil {
		return false, err
	}
	r := old.withNetwork(opts.Flags.Network)
	if opts.asIs {
		return m.resume(ctx, d, lock, &r)
	}
	want, _, err := m.quietSettings(ctx, old, opts) // the rest of Up gives the warnings
	if err != nil {
		return false, err
	}
	r.Tools, r.Settings.Network = want.Tools, want.Settings.Network
	r.Settings.Sources.Network, r.Settings.Sources.Role = want.Settings.Sources.Network, want.Settings.Sources.Role
	if r.Browser != nil { // a first one has to be prepared
		r.Browser = want.Browser
	}
	return m.resume(ctx, d, lock, &r)
}

// resume starts a suspended sandbox from its RAM, and reports whether it could.
// If not, the RAM is gone and the disk is as the guest left it. An error means
// that the RAM may yet be good, and is kept.
//
// It runs as the record want, or with no network if that is nil: a sandbox that
// is only resumed to be stopped must not depend on a free port or a secret.
func (m *Manager) resume(ctx context.Context, d dir, lock nameLock, want *record) (bool, error) {
	l := launch{Restore: d.live().ram()}
	var err error
	if l.Record, err = d.read(); err != nil {
		return false, err
	}
	if l.Drives, err = d.live().drives(); err != nil {
		return false, err
	}
	if l.Timeout, err = bootTimeout(); err != nil {
		return false, err
	}
	if old := l.Record; want != nil {
		l.Record = *want
		furnished := l.Record
		furnished.Settings.Agent = NoAgent // its RAM has all that, whatever has become of the preset
		if l.Grant, err = m.grantFor(ctx, old, furnished); err != nil {
			return false, err
		}
	}
	about, obstacle := d.live().saved()
	switch {
	case errors.Is(obstacle, durable.ErrNewer):
		return false, obstacle
	case obstacle != nil:
	case about.Protocol != wire.Version:
		obstacle = errors.New("another release of sandbox saved it")
	case about.CPU != machine.CPU():
		obstacle = errors.New("it was saved on another CPU")
	default:
		if l.VMM, err = m.pinnedVMM(ctx, d, about.VMM); err != nil {
			return false, stillSuspended(err)
		}
		// A snapshot may be of another size than the sandbox last had.
		now, then := &l.Record.Settings, about.Settings
		l.Record.VMM, now.CPUs, now.RAM = about.VMM.Name, then.CPUs, then.RAM
		// To interrupt a resume would be to end the processes that it brings back.
		if _, obstacle = m.launch(context.WithoutCancel(ctx), l, lock); obstacle == nil {
			return true, nil
		}
		if _, guilty := errors.AsType[bootError](obstacle); !guilty && exists(l.Restore) {
			return false, stillSuspended(obstacle)
		}
	}
	m.Report.Warnf("%s cannot be resumed (%v), so its processes are gone; its files are intact", l.Record.Name, obstacle)
	return false, d.live().dropRAM()
}

func stillSuspended(err error) error {
	return hint.With(err, "%s; or `sandbox down` ends its processes and keeps its files", cmp.Or(hint.Of(err), "repeat the command"))
}

// pinnedVMM prefers the VMM that saved the RAM, whatever is installed or cached now.
func (m *Manager) pinnedVMM(ctx context.Context, d dir, saver vmm) (vmm, error) {
	if _, err := m.chooseDriver(saver.Name); err != nil || exists(saver.in(d).Path) {
		return saver, err
	}
	return findVMM(ctx, saver.Name, m.library(saver.Name), m.Store.Ensure)
}
