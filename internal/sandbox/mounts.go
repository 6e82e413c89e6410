package sandbox

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/folder"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/wire"
)

// parseMounts refuses any mount that would give a guest the secrets and disks in the home, or the programs in the cache.
func (m *Manager) parseMounts(texts []string, abs func(string) string) (mounts []spec.Mount, _ error) {
	for _, text := range texts {
		mount, err := folder.Parse(text, abs)
		if err != nil {
			return nil, errcode.Usage.Wrap(err)
		}
		for _, private := range []string{string(m.Home), m.Cache.Dir} {
			if spec.Overlap(mount.Host, followLinks(private)) {
				return nil, hint.With(usagef("%s overlaps %s, which no sandbox may see", mount.Host, private), "mount only the folders that it needs")
			}
		}
		mounts = append(mounts, mount)
	}
	mounts, err := spec.MergeMounts(nil, mounts)
	return mounts, errcode.Usage.Wrap(err)
}

// Mount gives the sandbox live folders, each written HOST:GUEST[:ACCESS]: now if it runs, and else when it starts.
func (s *Sandbox) Mount(ctx context.Context, texts []string) (mounts []spec.Mount, now control.State, err error) {
	if mounts, err = s.m.parseMounts(texts, s.m.Env.Abs); err != nil {
		return nil, "", err
	}
	err = s.withRecord(ctx, func(r state.Record, _ state.Lock) error {
		_, err := s.addMounts(ctx, r, mounts)
		now = s.probe(ctx)
		return err
	})
	return mounts, now, err
}

// Unmount takes away the live folders at these paths of the guest, and returns those that there were.
func (s *Sandbox) Unmount(ctx context.Context, paths []string) (removed []spec.Mount, _ error) {
	for _, p := range paths {
		if !path.IsAbs(p) || strings.Contains(p, ":") {
			return nil, hint.With(usagef("%q is not a path in the sandbox", p), "give one from the GUEST column of `sandbox mount ls`")
		}
	}
	err := s.withRecord(ctx, func(old state.Record, _ state.Lock) error {
		now := old
		now.Mounts = nil
		for _, mount := range old.Mounts {
			switch {
			case !slices.ContainsFunc(paths, func(p string) bool { return path.Clean(p) == mount.Guest }):
				now.Mounts = append(now.Mounts, mount)
			case mount.IsProjects:
				err := fmt.Errorf("%s is one of the volumes in %s", mount.Guest, config.FileName)
				return hint.With(err, "take it out there, then run `sandbox up %s --trust`", s.Name())
			default:
				removed = append(removed, mount)
			}
		}
		if _, err := s.setMounts(ctx, now.Mounts); err != nil {
			return err
		}
		return s.dir.Update(old, now)
	})
	return removed, err
}

func errNotMounted(m control.MountStatus) error {
	return fmt.Errorf("cannot mount %s: %s", m.Guest, m.Problem)
}

// mountForUp adds the mounts of opts to a sandbox that is up, and fails unless
// it has them all. The caller has the name lock.
func (s *Sandbox) mountForUp(ctx context.Context, opts UpOptions) error {
	r, err := s.dir.Read()
	if err != nil {
		return err
	}
	status, err := s.addMounts(ctx, r, opts.Mounts)
	for _, m := range status {
		if m.Problem == "" {
			continue
		}
		if !opts.asIs {
			return hint.With(errNotMounted(m), "put that right, or give it up with `sandbox mount rm -n %s %s`", s.Name(), m.Guest)
		}
		s.warnf("%v", errNotMounted(m))
	}
	return err
}

// checkMountPlaces keeps live folders out of r's workspace, where sending the project would write through them to the host.
func checkMountPlaces(r state.Record, mounts []spec.Mount) error {
	for _, mount := range mounts {
		if r.Project != "" && spec.Overlap(mount.Guest, wire.Workspace) {
			err := fmt.Errorf("%s is for the copy of %s", wire.Workspace, r.Project)
			return hint.With(err, "mount the folder elsewhere, as on /mnt/%s", filepath.Base(mount.Host))
		}
	}
	return nil
}

// addMounts remembers the new mounts only if they all work.
func (s *Sandbox) addMounts(ctx context.Context, old state.Record, added []spec.Mount) (_ []control.MountStatus, err error) {
	if err := checkMountPlaces(old, added); err != nil {
		return nil, err
	}
	now := old
	if now.Mounts, err = spec.MergeMounts(old.Mounts, added); err != nil || len(now.Mounts) == 0 {
		return nil, err
	}
	if len(added) > 0 {
		if err := s.m.checkExposure(now); err != nil {
			return nil, err
		}
	}
	status, err := s.setMounts(ctx, now.Mounts)
	if err != nil {
		return nil, err
	}
	for _, m := range status {
		if m.Problem != "" && slices.Contains(added, m.Mount) {
			_, _ = s.setMounts(ctx, old.Mounts)
			return nil, hint.With(errNotMounted(m), "put that right, or choose another place")
		}
	}
	return status, s.dir.Update(old, now)
}

// setMounts has nothing to tell a sandbox that does not run.
func (s *Sandbox) setMounts(ctx context.Context, mounts []spec.Mount) ([]control.MountStatus, error) {
	if s.probe(ctx).IsDown() {
		return nil, nil
	}
	return control.SetMounts.Call(ctx, s.dial, mounts)
}

// mountStatus prefers what is in force to what is remembered.
func (s *Sandbox) mountStatus(ctx context.Context, r state.Record, now control.State) []control.MountStatus {
	if now == control.Running {
		ctx, cancel := context.WithTimeout(ctx, control.ProbeTimeout)
		defer cancel()
		if status, err := control.Mounts.Call(ctx, s.dial, wire.None{}); err == nil {
			return status
		}
	}
	status := []control.MountStatus{}
	for _, mount := range r.Mounts {
		status = append(status, control.MountStatus{Mount: mount})
	}
	return status
}
