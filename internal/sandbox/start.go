package sandbox

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"

	"github.com/sandbox/sandbox/internal/boot"
	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/ext4"
	"github.com/sandbox/sandbox/internal/gateway/mirrors"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/secrets"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/toolchain"
	"github.com/sandbox/sandbox/internal/wire"
)

// start launches a plan, from its template if that works.
func (s *Sandbox) start(ctx context.Context, plan *boot.Plan, lock state.Lock) error {
	// A supervisor that is on its way out may yet leave the disk clean.
	if !plan.IsNew && s.dir.WaitStopped(ctx) == nil {
		disk, err := ext4.Inspect(s.dir.Live().Disk())
		// A kill during a save finds the disk frozen, and so clean.
		if disk.Crashed || s.dir.HasSocket() {
			s.warnf("%s crashed or lost power when it last ran; what it was writing in its last second may be lost or cut short", s.Name())
		}
		if err == nil && spec.Size(disk.Size) < plan.Record.Settings.Disk {
			if err := plan.GrowDisk(ctx, s.dir); err != nil {
				return err
			}
		}
	}
	return plan.Start(ctx, func(l control.Launch) error { return s.launch(ctx, l, lock) })
}

// launch starts a supervisor and waits until its guest is ready.
func (s *Sandbox) launch(ctx context.Context, l control.Launch, lock state.Lock) (err error) {
	if err := s.m.Home.CheckHostPaths(l.Record); err != nil {
		return err
	}
	if len(l.Record.Devcontainer.Prepare) > 0 {
		_ = os.WriteFile(s.dir.StartMark(), nil, 0o600) // on a full disk, the next `up` sees to them
	}
	l.Cache, l.NoPush = s.m.Cache.Dir, s.noPush
	if s.launched, err = control.Start(ctx, s.dir, l, lock, s.m.Env.Vars, s.m.Watch); err != nil {
		return err
	}
	s.dir.UnpinUnused()
	s.m.Home.RefillReserve()
	if l.Record.HasMemory() {
		if report, _ := control.Memory.Call(ctx, s.dial, wire.None{}); report.Problem != "" {
			s.warnf("%s in %s is out of step: %s", wire.Memory, s.Name(), report.Problem)
		}
	}
	return nil
}

// startOffline runs the sandbox r as it last ran, but without a network, to get at what it holds.
func (s *Sandbox) startOffline(ctx context.Context, r state.Record, lock state.Lock) error {
	defer s.m.Report.Spin("Starting " + r.Name + " to see what it holds")()
	if s.dir.Live().HasRAM() {
		if resumed, err := s.resume(ctx, nil, lock); resumed || err != nil {
			return err
		}
	}
	var err error
	if r.Settings.Disk, err = s.diskSize(r.Settings.Disk, UpOptions{asIs: true}); err != nil {
		return err
	}
	plan, err := s.m.host().Prepare(ctx, r, s.dir, boot.Options{})
	if err != nil {
		return err
	}
	defer plan.Close()
	return s.start(ctx, plan, lock)
}

// awaitBoot waits for systemd and Docker, if the guest has them. If that fails, the sandbox runs on to be looked
// into. The caller has released the name lock, so that a boot which hangs does not hold up `down`.
func (s *Sandbox) awaitBoot(ctx context.Context, opts UpOptions) error {
	r, unread := s.dir.Read()
	drives, _ := s.dir.Live().Drives()
	// A command need not wait for Docker, whose socket holds an early client.
	awaitsDocker := boot.HasDocker(drives) && !r.Throwaway && !opts.asIs
	if unread != nil || !boot.HasSystemd(r, drives) && !awaitsDocker {
		return nil //nolint:nilerr // what needs the record has said so
	}
	timeout, err := s.m.host().Timeout()
	if err == nil {
		err = boot.AwaitServices(ctx, s.dial, timeout)
		s.m.Watch.Lap("wait for its services")
	}
	if err != nil && opts.asIs && ctx.Err() == nil && !errors.Is(err, wire.ErrLost) {
		s.warnf("%s: %v", s.Name(), err)
		return nil
	}
	return err
}

// liveFor gathers what a supervisor needs to put r in force, in a sandbox that was
// old. It leaves out the values of the secrets that the supervisor already holds.
func (s *Sandbox) liveFor(ctx context.Context, old, r state.Record, held []string) (live control.Live, err error) {
	live = control.Live{Record: r, Mirrors: s.m.hostMirrors(ctx, r.Toolchains)}
	if live.Login, err = s.m.loginOf(r); err != nil {
		return live, err
	}
	for _, name := range r.GuestSecrets() {
		if slices.Contains(held, name) || live.Login != nil && live.Login.Name == name {
			continue
		}
		secret, err := s.m.fetchSecret(ctx, name)
		if err != nil && s.dir.Exists() {
			err = hint.With(err, "%s; or do without it: `sandbox up %s --no-secret %s`", cmp.Or(hint.Of(err), "repeat the command"), r.Name, name)
		}
		if err != nil {
			return live, err
		}
		live.Secrets = append(live.Secrets, secret)
	}
	live.Secrets = append(live.Secrets, s.m.fetchToolSecrets(ctx, live, held)...)
	// Saved RAM already holds the agent's setup, so a resume does not repeat it, unless a login may have come or gone.
	if !s.dir.Live().HasRAM() || !slices.Equal(old.GuestSecrets(), r.GuestSecrets()) {
		if live.Harness, err = s.m.harnessSetup(r, live.Login); err != nil {
			return live, err
		}
	}
	role := r.Settings.Network.AWSRole()
	if role == (spec.Role{}) {
		return live, nil
	}
	// A supervisor would find a fault in the AWS settings only after it had used up the saved RAM.
	issuer, err := secrets.NewIssuer(ctx, role, r.Name)
	// A role that has worked is not tried again, so that the sandbox starts offline too.
	if err != nil || role == old.Settings.Network.AWSRole() {
		return live, err
	}
	return live, issuer.Prime(ctx)
}

// hostMirrors also asks those of the host's toolchains that a version manager keeps off the PATH.
func (m *Manager) hostMirrors(ctx context.Context, toolchains toolchain.Set) mirrors.Set {
	env := m.Env
	for _, t := range toolchains {
		if t.IsFromHost() {
			env = env.With("PATH", env.Get("PATH")+":"+t.Host.Dir+"/bin")
		}
	}
	return mirrors.OfHost(ctx, env, m.Cache.Scratch("mirrors"))
}
