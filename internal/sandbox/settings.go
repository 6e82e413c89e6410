package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/sandbox/sandbox/internal/boot"
	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/toolchain"
)

// fileOf returns the settings file of r's project. A sandbox must not get the
// settings of another project that has taken the path of its own.
func (m *Manager) fileOf(r state.Record) (config.File, error) {
	if r.Project != "" && !m.Home.ProjectIsThere(r) {
		return m.settingsFile("")
	}
	return m.settingsFile(r.Project)
}

// withFile returns r as it would be with opts and the settings of file.
func (m *Manager) withFile(r state.Record, file config.File, opts UpOptions) (_ state.Record, err error) {
	if !r.IsDefault {
		file.Settings.Network.Ports, file.Inherited.Network.Ports = nil, nil // only one sandbox can have them
	}
	if r, file, err = m.withDevcontainer(r, file, opts); err != nil {
		return r, err
	}
	if file.Settings.Image, err = resolveImage(file.Settings.Image, file.Resolve); err != nil {
		return r, fmt.Errorf("%s: %w", config.FileName, err)
	}
	if opts.swap != nil {
		r.Toolchains = nil // a new system may have other sources
	}
	if r.Toolchains, err = toolchain.Resolve(m.Env, r.Project, file.Toolchains, r.Toolchains); err != nil {
		return r, fmt.Errorf("%s: toolchains: %w", config.FileName, err)
	}
	r.Additions = images.Additions{Packages: slices.Concat(file.Packages, r.Toolchains.Needs().Packages), Setup: file.Setup}
	if opts.ReadOnly != nil {
		r.ReadOnly = opts.ReadOnly
	}
	if r, err = m.withProjectFolders(r, file); err != nil {
		return r, fmt.Errorf("%s: %w", config.FileName, err)
	}
	if r.Tools, err = file.ToolSpecs(); err != nil {
		return r, err
	}
	if r.Browser, err = m.browserGrant(file); err != nil {
		return r, err
	}
	r.Flags = opts.Flags.Over(r.Flags)
	if r.Settings, err = m.Env.Resolve(r.Flags, file); err != nil {
		return r, err
	}
	source, err := findImageSource(r, file)
	r.Origin = source.origin(r, m.Home)
	return r, err
}

// withProjectFolders returns r with the live folders and read-only disks that file names now.
func (m *Manager) withProjectFolders(r state.Record, file config.File) (state.Record, error) {
	r.ProjectDisks = nil
	for _, text := range file.ReadOnlyDisks {
		disk, err := parseReadOnlyDisk(text, file.Resolve)
		if err != nil {
			return r, fmt.Errorf("ro_disks: %w", err)
		}
		r.ProjectDisks = append(r.ProjectDisks, disk)
	}
	mounts, err := m.parseMounts(file.Volumes, file.Resolve)
	if err = cmp.Or(err, checkMountPlaces(r, mounts)); err != nil {
		return r, fmt.Errorf("volumes: %w", err)
	}
	for i := range mounts {
		mounts[i].IsProjects = true
	}
	r.Mounts, err = spec.MergeMounts(mounts, slices.DeleteFunc(slices.Clone(r.Mounts), func(m spec.Mount) bool { return m.IsProjects }))
	return r, err
}

// projectRecord returns the settings that a new sandbox of the caller's project would get.
func (m *Manager) projectRecord(opts UpOptions) (r state.Record, file config.File, err error) {
	if r.Project, err = m.Project(); err == nil {
		file, err = m.settingsFile(r.Project)
	}
	if err == nil {
		r, err = m.withFile(r, file, opts)
	}
	return r, file, err
}

// resolve returns r as it would be after opts: with its project's file, the user's own
// tools, and what its harness needs. It also says which tools it has left out.
func (m *Manager) resolve(ctx context.Context, r state.Record, opts UpOptions) (_ state.Record, warnings []string, err error) {
	file, err := m.fileOf(r)
	if err != nil {
		return r, nil, err
	}
	oldSecrets := r.GuestSecrets()
	r, err = m.withFile(r, file, opts)
	if r.SignIn = opts.signIn != nil; r.SignIn {
		r.Settings.Network, r.Settings.Agent, r.Browser = *opts.signIn, "", nil
		return r, nil, err
	}
	if err == nil && opts.installer != nil {
		if b := opts.installer.builder; b != nil {
			r = b.forBuilder(r)
		}
		r, err = forInstaller(r)
		return r, nil, err
	}
	if err == nil {
		r.Tools, warnings, err = m.allTools(r, opts.Mounts)
	}
	if err == nil && r.HasHarness() {
		r, err = m.withHarness(ctx, r, oldSecrets)
	}
	return r, warnings, err
}

// resolveAndWarn is resolve that reports its warnings.
func (m *Manager) resolveAndWarn(ctx context.Context, r state.Record, opts UpOptions) (state.Record, error) {
	r, warnings, err := m.resolve(ctx, r, opts)
	for _, warning := range warnings {
		m.Report.Warnf("%s", warning)
	}
	return r, err
}

// rebootReasons says how the running sandbox r differs from want in what only a boot
// can change. It fails for what no boot can.
func (s *Sandbox) rebootReasons(ctx context.Context, r, want state.Record, opts UpOptions) (reasons []string, err error) {
	drives, err := s.dir.Live().Drives()
	if err != nil {
		return nil, err
	}
	// A snapshot may have brought other drives than the record says.
	have := r.Settings.Settings
	have.Driver, have.Agent, have.Docker = r.VMM, boot.AgentOf(drives), new(boot.HasDocker(drives))
	reasons = spec.Differences(have, want.Settings.Settings, spec.Reboot)
	switch {
	case want.Memory == r.Memory:
	case want.Memory.Dir == r.Memory.Dir:
		reasons = append(reasons, "other settings for its memory's remote")
	default:
		reasons = append(reasons, fmt.Sprintf("%s, not the one in %s", cmp.Or(r.Memory.Dir, "no memory"), want.Memory.Dir))
	}
	if opts.swap != nil {
		return append(reasons, "its old system"), nil
	}
	if err := s.checkImage(drives.Image, want.ImageSpec(), opts); err != nil {
		return nil, err
	}
	if !opts.asIs && want.Origin.Built != "" {
		s.warnOfStaleBuild(ctx, want)
	}
	// A changed folder alone waits for the next start.
	return append(reasons, s.m.host().ReadOnlyChanges(ctx, s.dir, drives.ReadOnly, want, opts.Restart)...), nil
}

// diskSize returns the size that the disk is to have. It is never less than it has, and a
// command that only needs the sandbox to run does not wait for it to grow.
func (s *Sandbox) diskSize(want spec.Size, opts UpOptions) (spec.Size, error) {
	info, err := os.Stat(s.dir.Live().Disk())
	if err != nil {
		return want, nil //nolint:nilerr // the start says what is wrong with the disk
	}
	switch have := spec.Size(info.Size()); {
	case want < have && opts.Flags.Disk != 0:
		err := fmt.Errorf("%s has a disk of %v, and a disk cannot shrink", s.Name(), have)
		return 0, hint.With(err, "make another with `sandbox up NAME --disk %v`, and move files with `sandbox cp`", want)
	case want < have || opts.asIs:
		return have, nil
	}
	return want, nil
}

// checkImage refuses another image. That would discard files, so only a reset may bring one.
func (s *Sandbox) checkImage(have, want images.Spec, opts UpOptions) error {
	if have.Name() == want.Name() {
		return nil
	}
	reset := "sandbox reset " + s.Name()
	if opts.Flags.Image != "" {
		reset += " --image " + want.Base
	} else if opts.Flags.Profile != "" {
		reset += " --profile " + want.Base
	}
	err := fmt.Errorf("%s has the image %v, not %v", s.Name(), have, want)
	cure := fmt.Sprintf("`%s` swaps the system, and keeps /home, /workspace and /memory", reset)
	if !opts.asIs {
		return hint.With(err, "%s", cure)
	}
	s.warnf("%v; %s", err, cure)
	return nil
}
