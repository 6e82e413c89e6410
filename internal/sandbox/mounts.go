package sandbox

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/folder"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

// MountStatus describes a live folder. Scripts depend on its JSON.
type MountStatus struct {
	spec.Mount
	// Problem says why a running sandbox does not have it.
	Problem string `json:"problem,omitempty"`
}

func (s MountStatus) err() error { return fmt.Errorf("cannot mount %s: %s", s.Guest, s.Problem) }

// ParseMounts reads mounts, and refuses any that would give a guest the secrets
// and disks in the home, or the programs in the cache.
func (m *Manager) ParseMounts(specs []string) ([]spec.Mount, error) {
	var mounts []spec.Mount
	for _, declared := range specs {
		mount, err := folder.Parse(declared, config.ProcessEnv().Abs)
		if err != nil {
			return nil, err
		}
		for _, private := range []string{m.Home, m.Store.Dir} {
			if spec.Overlap(mount.Host, resolved(private)) {
				err := fmt.Errorf("%s overlaps %s, which no sandbox may see", mount.Host, private)
				return nil, hint.With(err, "mount only the folders that it needs")
			}
		}
		mounts = append(mounts, mount)
	}
	return spec.MergeMounts(nil, mounts)
}

// resolved is filepath.EvalSymlinks for a path whose end may not exist yet.
func resolved(path string) string {
	if actual, err := filepath.EvalSymlinks(path); err == nil {
		return actual
	}
	return filepath.Join(resolved(filepath.Dir(path)), filepath.Base(path))
}

// Mount gives a sandbox live folders, now if it runs and else when it starts.
func (m *Manager) Mount(ctx context.Context, name string, mounts []spec.Mount) (State, error) {
	lock, err := m.lockExisting(ctx, name)
	if err != nil {
		return "", err
	}
	defer lock.release()
	_, err = m.dir(name).addMounts(ctx, mounts)
	state, _ := m.dir(name).probe(ctx)
	return state, err
}

// Unmount takes away the live folders at these paths of the guest, and returns them.
func (m *Manager) Unmount(ctx context.Context, name string, paths []string) (removed []spec.Mount, err error) {
	lock, err := m.lockExisting(ctx, name)
	if err != nil {
		return nil, err
	}
	defer lock.release()
	d := m.dir(name)
	old, err := d.read()
	if err != nil {
		return nil, err
	}
	now := old
	now.Mounts = nil
	for _, mount := range old.Mounts {
		if slices.Contains(paths, mount.Guest) {
			removed = append(removed, mount)
		} else {
			now.Mounts = append(now.Mounts, mount)
		}
	}
	if _, err := d.setMounts(ctx, now.Mounts); err != nil {
		return nil, err
	}
	return removed, d.update(old, now)
}

// mountForUp adds the mounts of opts to a sandbox that is up, and fails unless
// it has them all. The caller has the name lock.
func (m *Manager) mountForUp(ctx context.Context, name string, opts UpOptions) error {
	status, err := m.dir(name).addMounts(ctx, opts.Mounts)
	for _, s := range status {
		if s.Problem == "" {
			continue
		}
		if !opts.asIs {
			return hint.With(s.err(), "put that right, or give it up with `sandbox mount rm -n %s %s`", name, s.Guest)
		}
		m.Report.Warnf("%v", s.err())
	}
	return err
}

// addMounts remembers the new mounts only if they all work.
func (d dir) addMounts(ctx context.Context, added []spec.Mount) ([]MountStatus, error) {
	old, err := d.read()
	if err != nil {
		return nil, err
	}
	for _, mount := range added {
		// Sending the project would write through the folder, to the host.
		if old.Project != "" && spec.Overlap(mount.Guest, wire.Workspace) {
			err := fmt.Errorf("%s is for the copy of %s", wire.Workspace, old.Project)
			return nil, hint.With(err, "mount the folder elsewhere, as on /mnt/%s", filepath.Base(mount.Host))
		}
	}
	now := old
	if now.Mounts, err = spec.MergeMounts(old.Mounts, added); err != nil || len(now.Mounts) == 0 {
		return nil, err
	}
	if len(added) > 0 {
		if err := now.checkExposure(); err != nil {
			return nil, err
		}
	}
	status, err := d.setMounts(ctx, now.Mounts)
	if err != nil {
		return nil, err
	}
	for _, s := range status {
		if s.Problem != "" && slices.Contains(added, s.Mount) {
			_, _ = d.setMounts(ctx, old.Mounts)
			return nil, hint.With(s.err(), "put that right, or choose another place")
		}
	}
	return status, d.update(old, now)
}

// setMounts has nothing to tell a sandbox that does not run.
func (d dir) setMounts(ctx context.Context, mounts []spec.Mount) ([]MountStatus, error) {
	if state, _ := d.probe(ctx); state == Stopped || state == Suspended {
		return nil, nil
	}
	return setMountsService.Call(ctx, d.dial, mounts)
}

// mountStatus prefers what is in force to what is remembered.
func (d dir) mountStatus(ctx context.Context, r record, state State) []MountStatus {
	if state == Running {
		ctx, cancel := context.WithTimeout(ctx, probePatience)
		defer cancel()
		if status, err := mountsService.Call(ctx, d.dial, wire.None{}); err == nil {
			return status
		}
	}
	status := []MountStatus{}
	for _, mount := range r.Mounts {
		status = append(status, MountStatus{Mount: mount})
	}
	return status
}
