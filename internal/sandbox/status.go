package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandbox/sandbox/internal/sparse"
	"github.com/sandbox/sandbox/internal/spec"
)

// Status describes a sandbox. Scripts depend on its JSON.
type Status struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// Problem says why a sandbox is Unreadable.
	Problem   string    `json:"problem,omitempty"`
	Project   string    `json:"project"`
	Throwaway bool      `json:"throwaway"`
	Created   time.Time `json:"created,omitzero"`
	Image     string    `json:"image"`
	// ReadOnly are the read-only disks of the latest boot.
	ReadOnly []spec.ReadOnlyDisk `json:"read_only_disks"`
	// VMM is the driver of the latest boot, and Settings its settings.
	VMM      string   `json:"vmm"`
	Settings Resolved `json:"settings"`
	Dir      string   `json:"dir"`
	// Mounts are its live folders.
	Mounts []MountStatus `json:"mounts"`
	// Tools and Browser are as they are stored, which scripts must not depend on.
	Tools   []spec.Tool   `json:"-"`
	Browser *spec.Browser `json:"-"`
	// What it really takes of the host.
	DiskUsed int64 `json:"disk_used_bytes"`
	RAMUsed  int64 `json:"ram_used_bytes"`
	// Memory is nil if it has no vault.
	Memory *MemoryStatus `json:"memory,omitempty"`
	// Workspace is nil until a project has been copied in.
	Workspace *WorkspaceStatus `json:"workspace,omitempty"`

	// These are set only while it runs.
	Started       time.Time `json:"started,omitzero"`
	SupervisorPID int       `json:"supervisor_pid,omitzero"`
	VMMPID        int       `json:"vmm_pid,omitzero"`
}

// Status describes the named sandbox, and never starts it.
func (m *Manager) Status(ctx context.Context, name string) (Status, error) {
	if !m.exists(name) {
		return Status{}, m.notFound(name)
	}
	d := m.dir(name)
	r, err := d.read()
	if err != nil {
		return Status{}, err
	}
	state, p := d.probe(ctx)
	s := Status{
		Name: name, State: state, Project: r.Project, Throwaway: r.Throwaway, Created: r.Created,
		Image: cmp.Or(d.imageDescription(), r.Image), ReadOnly: d.readOnlyDisks(), VMM: r.VMM, Settings: r.Settings, Dir: string(d),
		Tools: r.Tools, Browser: r.Browser, Started: p.Started, SupervisorPID: p.SupervisorPID, VMMPID: p.VMMPID,
	}
	s.Memory = d.memoryStatus(ctx, r, state)
	s.Mounts = d.mountStatus(ctx, r, state)
	s.Workspace = d.workspaceStatus()
	s.DiskUsed = allocated(string(d.live())) + allocated(d.snapshots())
	if state == Running {
		if d.isFrozen(ctx, awakeRequest{Limit: silenceLimit() / 6, Now: true}) {
			s.State = Frozen
		}
		s.RAMUsed = privateMemory(p.VMMPID) + privateMemory(p.SupervisorPID)
	}
	return s, nil
}

// List describes every sandbox, in the order of their names.
func (m *Manager) List(ctx context.Context) []Status {
	m.sweep()
	names := m.Names()
	all := make([]Status, len(names))
	var group errgroup.Group
	group.SetLimit(16)
	for i, name := range names {
		group.Go(func() (err error) {
			if all[i], err = m.Status(ctx, name); err != nil && m.exists(name) {
				all[i] = Status{Name: name, State: Unreadable, Problem: err.Error(), Dir: string(m.dir(name))}
			}
			return nil
		})
	}
	_ = group.Wait()
	return slices.DeleteFunc(all, func(removed Status) bool { return removed.Name == "" })
}

// allocated returns the space that the files below dir take.
func allocated(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				total += sparse.Allocated(info)
			}
		}
		return nil
	})
	return total
}

// privateMemory returns the bytes that a process shares with no other.
func privateMemory(pid int) (kB int64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, value, _ := strings.Cut(string(status), "RssAnon:")
	_, _ = fmt.Sscan(value, &kB)
	return kB << 10
}
