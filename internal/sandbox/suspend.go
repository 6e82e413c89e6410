package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/wire"
)

// Suspend saves a running sandbox with its processes, and frees its RAM. It
// returns the state that it found the sandbox in.
func (s *Sandbox) Suspend(ctx context.Context) (was control.State, err error) {
	err = s.withRecord(ctx, func(r state.Record, _ state.Lock) error {
		if err := refuseThrowaway(r); err != nil {
			return err
		}
		if was = s.probe(ctx); was.IsDown() {
			return nil
		}
		defer s.m.Report.Spin("Suspending " + r.Name)()
		if err := s.suspend(ctx, was); err != nil {
			return fmt.Errorf("suspend %s: %w", r.Name, err)
		}
		return nil
	})
	return was, err
}

func (s *Sandbox) suspend(ctx context.Context, now control.State) error {
	if err := s.save(ctx, now, s.dir.Live()); err != nil {
		return err
	}
	return s.dir.WaitStopped(ctx)
}

// save has the supervisor write a checkpoint. That cannot be interrupted, so it is waited for.
func (s *Sandbox) save(ctx context.Context, now control.State, to state.Checkpoint) error {
	if now == control.Unresponsive {
		return hint.With(errcode.Unresponsive.New("its supervisor does not answer"), "stop it with `sandbox down`")
	}
	_, err := control.Save.Call(context.WithoutCancel(ctx), s.dial, to)
	return err
}

func refuseThrowaway(r state.Record) error {
	if !r.Throwaway {
		return nil
	}
	return hint.With(fmt.Errorf("%s lasts only as long as its `sandbox run`", r.Name), "keep a copy with `sandbox fork %s NEW`", r.Name)
}

// resumeForUp resumes with the network and the tools that opts asks for. To
// change them afterwards would leave the guest's processes a moment with the old ones.
func (s *Sandbox) resumeForUp(ctx context.Context, opts UpOptions, lock state.Lock) (bool, error) {
	r, err := s.dir.Read()
	if err != nil {
		return false, err
	}
	if !opts.asIs {
		want, _, err := s.m.resolve(ctx, r, opts) // the rest of up gives the warnings
		if err != nil {
			return false, err
		}
		r = r.WithFlags(spec.Settings{Network: opts.Flags.Network})
		r.Tools, r.Mounts, r.Settings = want.Tools, want.Mounts, r.Settings.WithLive(want.Settings)
		if r.Browser != nil { // a first one has to be prepared
			r.Browser = want.Browser
		}
	}
	return s.resume(ctx, &r, lock)
}

// resume starts a suspended sandbox from its RAM, and reports whether it could.
// If not, the RAM is gone and the disk is as the guest left it. An error means
// that the RAM may yet be good, and is kept.
//
// The sandbox runs as the record want, or offline if that is nil.
func (s *Sandbox) resume(ctx context.Context, want *state.Record, lock state.Lock) (_ bool, err error) {
	live, host := s.dir.Live(), s.m.host()
	l := control.Launch{Restore: live.RAM()}
	if l.Record, err = s.dir.Read(); err != nil {
		return false, err
	}
	if l.Drives, err = live.Drives(); err != nil {
		return false, err
	}
	if l.Timeout, err = host.Timeout(); err != nil {
		return false, err
	}
	if l.Live = control.Offline(l.Record); want != nil {
		if l.Live, err = s.liveFor(ctx, l.Record, *want, nil); err != nil {
			return false, err
		}
		l.Record = *want
	}
	saved, obstacle := live.SavedRAM()
	switch {
	case errors.Is(obstacle, durable.ErrNewer):
		return false, obstacle
	case obstacle != nil:
	case saved.Protocol != wire.Version:
		obstacle = errors.New("another release of sandbox saved it")
	default:
		if obstacle = machine.CPU().CheckResumes(saved.Processor); obstacle != nil {
			break
		}
		if l.VMM, err = host.ResumingVMM(ctx, s.dir, saved.VMM); err != nil {
			return false, stillSuspended(err)
		}
		// A snapshot may be of another size than the sandbox last had.
		l.Record.VMM, l.Record.Settings.CPUs, l.Record.Settings.RAM = saved.VMM.Name, saved.Settings.CPUs, saved.Settings.RAM
		l.Record.Settings.Disk = saved.Settings.Disk
		// To interrupt a resume would be to end the processes that it brings back.
		if obstacle = s.launch(context.WithoutCancel(ctx), l, lock); obstacle == nil {
			return true, nil
		}
		if _, isRAMToBlame := errors.AsType[control.BootError](obstacle); !isRAMToBlame && live.HasRAM() {
			return false, stillSuspended(obstacle)
		}
	}
	s.warnf("%s cannot be resumed (%v), so its processes are gone; its files are intact", s.Name(), obstacle)
	return false, live.DropRAM()
}

func stillSuspended(err error) error {
	return hint.With(err, "%s; or `sandbox down` ends its processes and keeps its files", cmp.Or(hint.Of(err), "repeat the command"))
}
