package sandbox

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/boot"
	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/wire"
)

// Outcome is what Up had to do. Scripts depend on the values.
type Outcome string

// The outcomes of Up.
const (
	Created   Outcome = "created"
	Started   Outcome = "started"
	Resumed   Outcome = "resumed"
	Restarted Outcome = "restarted"
	Unchanged Outcome = "unchanged"
)

// Up creates or starts the sandbox, sends it the project, and returns once commands can
// run with the settings asked for. If another project takes the default name first, s gets another.
func (s *Sandbox) Up(ctx context.Context, opts UpOptions) (Outcome, error) {
	outcome, err := s.bringUp(ctx, opts)
	if err == nil {
		_, err = s.syncWorkspace(ctx)
	}
	if err == nil && !opts.NoInstall {
		err = s.installIfStale(ctx)
	}
	if err == nil {
		err = s.startDevcontainer(ctx, true)
	}
	return outcome, err
}

// bringUp is Up without sending the project.
func (s *Sandbox) bringUp(ctx context.Context, opts UpOptions) (Outcome, error) {
	s.m.sweep()
	for {
		lock, err := s.lock(ctx)
		if err != nil {
			return "", err
		}
		if !s.isNamed {
			if now := s.m.Home.DefaultOf(s.project); now != s.dir {
				lock.Release()
				s.dir = now
				continue
			}
		}
		outcome, err := s.up(ctx, opts, lock)
		if err == nil {
			err = s.mountForUp(ctx, opts)
		}
		if lock.Release(); err == nil {
			err = s.awaitBoot(ctx, opts)
		}
		return outcome, err
	}
}

// ResumeLocked starts the sandbox in d as it is. It is the supervisor.Resume of a port waker.
func ResumeLocked(ctx context.Context, host boot.Host, d state.Dir, lock state.Lock) error {
	m := &Manager{Caller{Env: host.Env, Report: host.Report}, host.Home, host.Cache}
	_, err := m.at(d).up(ctx, UpOptions{asIs: true}, lock)
	return err
}

// up is for a caller that has the name lock.
func (s *Sandbox) up(ctx context.Context, opts UpOptions, lock state.Lock) (Outcome, error) {
	if err := s.CheckExists(); err != nil {
		if opts.asIs && s.isNamed {
			return "", err
		}
		r := state.Record{Name: s.Name(), Project: s.project, IsDefault: s.m.Home.DefaultOf(s.project) == s.dir}
		return Created, s.create(ctx, r, opts, lock)
	}
	s.m.Home.SpendReserve()
	outcome, now := Unchanged, s.probe(ctx)
	if now == control.Suspended {
		resumed, err := s.resumeForUp(ctx, opts, lock)
		if err != nil {
			return "", err
		}
		if now = control.Stopped; resumed {
			now, outcome = control.Running, Resumed
		}
	}
	if now == control.Running && opts.asIs && opts.swap == nil {
		return outcome, nil
	}
	r, want, err := s.wanted(ctx, opts)
	if err != nil {
		return "", err
	}
	reasons, err := s.rebootReasons(ctx, r, want, opts)
	switch client := s.client(); {
	case err != nil:
		return "", err
	case now == control.Stopped:
		return Started, s.boot(ctx, r, want, opts, false, lock)
	case now == control.Running && client.IsFrozen(ctx, control.AwakeRequest{Limit: client.Silence, Now: true}):
		err = control.ErrFrozen(s.dir)
	case now == control.Running && len(reasons) == 0:
		return outcome, s.reconfigure(ctx, r, want)
	case now == control.Running:
		err = errcode.NeedsRestart.New(r.Name + " is running with " + strings.Join(reasons, ", and "))
		err = hint.With(err, "add --restart to reboot it, which ends its processes and keeps its files")
	default:
		err = client.ErrUnresponsive()
	}
	if !opts.Restart {
		return "", err
	}
	return Restarted, s.boot(ctx, r, want, opts, true, lock)
}

// wanted returns the record of an existing sandbox as it is, and as opts would have it.
func (s *Sandbox) wanted(ctx context.Context, opts UpOptions) (r, want state.Record, err error) {
	r, err = s.dir.Read()
	if err = cmp.Or(err, s.m.Home.CheckHostPaths(r)); err != nil {
		return r, want, err
	}
	if want = r; opts.swap != nil && opts.swap.BackTo != nil {
		want.Flags = withSystemOf(r.Flags, opts.swap.BackTo.Flags)
	}
	if want, err = s.resolveForImage(ctx, want, opts); err != nil {
		return r, want, err
	}
	if want.Settings.Disk, err = s.diskSize(want.Settings.Disk, opts); err != nil {
		return r, want, err
	}
	want.Memory, err = s.m.findMemory(ctx, r, opts)
	return r, want, err
}

// boot starts an existing sandbox as want. Whatever can fail without a boot does so before anything is stopped.
func (s *Sandbox) boot(ctx context.Context, old, want state.Record, opts UpOptions, isRunning bool, lock state.Lock) error {
	live, err := s.liveFor(ctx, old, want, nil)
	if err != nil {
		return err
	}
	plan, err := s.m.host().Prepare(ctx, want, s.dir, boot.Options{Cold: opts.Cold, Swap: opts.swap})
	if err != nil {
		return err
	}
	defer plan.Close()
	if plan.Live = live; isRunning {
		// Notes that cannot be saved stay on the disk, and the start says what is wrong.
		if _, err := s.stop(ctx, control.StopRequest{}); err != nil {
			return err
		}
	}
	return s.start(ctx, plan, lock)
}

// reconfigure applies to a running sandbox the settings that need no reboot. It does so
// even if the record has not changed: a command that was killed may have left the two apart.
func (s *Sandbox) reconfigure(ctx context.Context, old, now state.Record) error {
	if old.Browser == nil {
		if err := s.m.host().PrepareBrowser(ctx, now, false); err != nil {
			return err
		}
	}
	held, err := control.HeldSecrets.Call(ctx, s.dial, wire.None{})
	if err != nil {
		return err
	}
	live, err := s.liveFor(ctx, old, now, held)
	if err != nil {
		return err
	}
	if !slices.Equal(old.Mounts, now.Mounts) {
		if _, err := s.setMounts(ctx, now.Mounts); err != nil {
			return err
		}
	}
	return s.apply(ctx, old, live)
}

// apply puts live in force and records it. It cannot be interrupted, or it could do only the first.
func (s *Sandbox) apply(ctx context.Context, old state.Record, live control.Live) error {
	if _, err := control.Apply.Call(context.WithoutCancel(ctx), s.dial, live); err != nil {
		return err
	}
	return s.dir.Update(old, live.Record)
}

// create makes the sandbox r and starts it. One that never ran holds nothing of the
// user's, so it is removed again if it does not start.
func (s *Sandbox) create(ctx context.Context, r state.Record, opts UpOptions, lock state.Lock) (err error) {
	if r.Project != "" {
		if r.ProjectKey, err = s.m.Home.Projects().Key(r.Project); err != nil {
			return err
		}
	}
	if r, err = s.resolveForImage(ctx, r, opts); err != nil {
		return err
	}
	if r.Memory, err = s.m.findMemory(ctx, r, opts); err != nil {
		return err
	}
	// This keeps the install in the cache until its disk has been copied.
	hold, err := s.m.Cache.Hold(ctx)
	if err != nil {
		return err
	}
	defer hold.Close()
	installed, err := s.startingDisk(ctx, r, opts)
	if err != nil {
		return err
	}
	live, err := s.liveFor(ctx, state.Record{}, r, nil)
	if err != nil {
		return err
	}
	var plan *boot.Plan
	defer func() { plan.Close() }()
	err = s.dir.Create(r, func(staging state.Dir, r state.Record) (state.Record, error) {
		if plan, err = s.m.host().Prepare(ctx, r, staging, boot.Options{Cold: opts.Cold, Install: installed, IsServed: opts.IsServed}); err != nil {
			return r, err
		}
		if installed.Dir != "" && opts.installer == nil {
			if err := staging.Live().MarkInstalledAs(installed); err != nil {
				return r, err
			}
		}
		return plan.Record, staging.Live().SetDrives(plan.Drives)
	})
	if err != nil {
		return err
	}
	s.m.Watch.Lap("create the sandbox")
	plan.Live, plan.Volatile, s.original = live, r.Throwaway && !s.keepsWork, plan.Original
	if err = s.start(ctx, plan, lock); err != nil {
		_, _ = s.dir.Delete()
	}
	return err
}
