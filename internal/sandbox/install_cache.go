package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/sandbox/sandbox/internal/boot"
	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/toolchain"
	"github.com/sandbox/sandbox/internal/workspace"
	"github.com/sandbox/sandbox/internal/workspace/protocol"
)

// A project's install runs once, in a throwaway of its own, and the cache keeps that
// sandbox's disk without the project's files. New sandboxes start from a copy of the disk.

// installer describes that throwaway.
type installer struct {
	// warm, if it is set, is an earlier install, whose package caches save downloads.
	warm store.Artifact
	// builder, if it is set, uses the throwaway to build an image instead.
	builder *builder
}

// forInstaller returns r without what an install has no use for, and without what an agent can have written to.
func forInstaller(r state.Record) (state.Record, error) {
	rules, err := spec.ParseRules(r.Toolchains.Needs().Hosts, false)
	r.Settings.Network.Rules = policy.Merge(rules, r.Settings.Network.Rules)
	r.Settings.Agent, r.Settings.Sync, r.Settings.Idle, r.Settings.Network.Ports = "", spec.SyncAuto, spec.Never, nil
	r.Tools, r.Browser, r.Mounts = nil, nil, nil
	if r.Settings.Network.Mode == policy.Ask {
		r.Settings.Network.Mode = policy.Allowlist // the user does not know of this sandbox, and so would not answer it
	}
	return r, err
}

// startingDisk returns the install that the new sandbox r starts from, which is zero for a blank disk.
// It refuses a project that cannot be copied, before anything is pulled or booted. The caller holds the cache.
func (s *Sandbox) startingDisk(ctx context.Context, r state.Record, opts UpOptions) (store.Artifact, error) {
	if opts.installer != nil && opts.installer.builder != nil {
		return s.m.host().FindLayers(ctx, r, opts.installer.builder.record.Origin.Built)
	}
	if opts.installer != nil {
		return opts.installer.warm, nil
	}
	if r.Project == "" {
		return store.Artifact{}, nil
	}
	file, err := s.m.settingsFile(r.Project)
	if err != nil {
		return store.Artifact{}, err
	}
	w := s.workspace(r, file)
	if opts.NoInstall || len(installSteps(r, file)) == 0 {
		defer s.m.Watch.Lap("measure the project")
		return store.Artifact{}, w.Check(ctx)
	}
	defer s.m.Watch.Lap("find the install")
	inputs, err := w.DigestOf(ctx, toolchain.InstallInputs(file.InstallPatterns()))
	if err != nil {
		return store.Artifact{}, err
	}
	// Hide and include are among these since what was built from a file must go when the file does.
	settings := fmt.Sprintf("%s %q %q %q", identifySteps(installSteps(r, file)), r.Environment(), file.Workspace.Hide, file.Workspace.Include)
	return s.m.host().EnsureInstall(ctx, r, boot.Install{Settings: settings, Inputs: inputs, Run: func(ctx context.Context, warm store.Artifact) (*os.File, string, error) {
		if len(r.Devcontainer.Install) > 0 {
			warm = store.Artifact{} // its commands expect a system that they have never run on
		}
		up := UpOptions{Flags: r.Flags, ReadOnly: r.ReadOnly, Cold: opts.Cold, installer: &installer{warm: warm}}
		return s.m.installInThrowaway(ctx, r.Project, file, up)
	}})
}

// installInThrowaway returns the disk of a throwaway that has run the install and gone, and the mark of that install.
func (m *Manager) installInThrowaway(ctx context.Context, project string, file config.File, opts UpOptions) (disk *os.File, mark string, err error) {
	t, err := m.startThrowaway(ctx, project, RunOptions{Up: opts})
	if err != nil {
		return nil, "", err
	}
	defer func() { _, _ = t.end() }() // the next command clears away what is left
	s := t.sandbox
	if opts.installer.warm.Dir != "" {
		// What the earlier install has put there would stay among the dependencies.
		if err := s.runAsRoot(ctx, "find . -mindepth 1 -delete", nil); err != nil {
			return nil, "", err
		}
	}
	w, err := s.syncWorkspace(ctx)
	if err == nil && w == nil {
		err = fmt.Errorf("the project is no longer at %s", project)
	}
	if err == nil {
		mark, err = s.installMark(t.record, file, w)
	}
	if err == nil {
		err = s.runAsRoot(ctx, "[ ! -f .git/config ] || cp .git/config "+sentGitConfig, nil)
	}
	if err == nil {
		err = s.runInstall(ctx, t.record, append(installSteps(t.record, file), t.record.Devcontainer.Seal...))
	}
	if err == nil {
		err = s.removeProject(ctx, w)
	}
	if err != nil {
		return nil, "", err
	}
	if disk, err = s.stopAndOpenDisk(ctx); err != nil {
		return nil, "", fmt.Errorf("save the install: %w", err)
	}
	return disk, mark, nil
}

// stopAndOpenDisk returns the disk of a throwaway, which has no name once that has stopped.
func (s *Sandbox) stopAndOpenDisk(ctx context.Context) (*os.File, error) {
	disk, err := os.Open(s.dir.Live().Disk())
	if err != nil {
		return nil, err
	}
	reply, err := control.Stop.Call(ctx, s.dial, control.StopRequest{FlushOnly: true})
	if err == nil && reply.Unclean != "" {
		err = errors.New(reply.Unclean)
	}
	if err != nil {
		return nil, errors.Join(err, disk.Close())
	}
	return disk, nil
}

const sentGitConfig = "/run/sandbox-sent.config"

// removeAllButGitSetup removes the files that it reads. It keeps the hooks and the settings that husky,
// pre-commit and their like have added to .git.
const removeAllButGitSetup = `kept=
if [ -f ` + sentGitConfig + ` ] && [ -d .git ] && command -v git; then
	kept=$(mktemp -d "$PWD/.git-XXXXXX")
	[ ! -d .git/hooks ] || rmdir .git/hooks || mv .git/hooks "$kept"
	git config -f ` + sentGitConfig + ` --list >/run/sandbox-sent.list
	git config -f .git/config --list | grep -vxFf /run/sandbox-sent.list | while IFS== read -r key value; do
		git config -f "$kept/` + protocol.InstalledConfigFile + `" --add -- "$key" "$value" || true
	done
	chmod 755 "$kept"
	chown -hR 1000:1000 "$kept"
fi
xargs -0 rm -rf --
[ -z "$kept" ] || rmdir "$kept" || mv "$kept" .git`

// removeProject leaves in the workspace only what the install has added, and gives the space of the rest back.
func (s *Sandbox) removeProject(ctx context.Context, w *workspace.Workspace) error {
	files, folders, err := w.Sent()
	if err != nil {
		return err
	}
	if work, err := w.Unapplied(ctx); err == nil {
		s.warnOfInstallWork(work)
	}
	if err := s.runAsRoot(ctx, removeAllButGitSetup, nulSeparated(files)); err != nil {
		return err
	}
	slices.Reverse(folders)
	return s.runAsRoot(ctx, "xargs -0 rmdir -- || true; sync; fstrim . || true", nulSeparated(folders))
}

func (s *Sandbox) warnOfInstallWork(work workspace.Work) {
	var added, changed []string
	for _, c := range work.Changes {
		if c.Kind == workspace.Added {
			added = append(added, c.Path)
		} else {
			changed = append(changed, c.Path)
		}
	}
	if len(added) > 0 {
		s.warnf("the install has made %s, which git does not ignore; that counts as a change in every new sandbox until you ignore or commit it", Some(added))
	}
	if len(changed) > 0 {
		s.warnf("the install has changed %s; sandboxes get your version instead", Some(changed))
	}
}
