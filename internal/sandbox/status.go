package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/toolchain"
	"github.com/sandbox/sandbox/internal/workspace"
)

// Status describes a sandbox. Scripts depend on its JSON.
type Status struct {
	Name  string        `json:"name"`
	State control.State `json:"state"`
	// Problem says why a sandbox is Unreadable.
	Problem   string    `json:"problem,omitempty"`
	Project   string    `json:"project"`
	Throwaway bool      `json:"throwaway"`
	Created   time.Time `json:"created,omitzero"`
	Image     string    `json:"image"`
	// ReadOnly are the read-only disks of the latest boot.
	ReadOnly []spec.ReadOnlyDisk `json:"read_only_disks"`
	// Toolchains are those of the latest `up`.
	Toolchains []ToolchainStatus `json:"toolchains,omitempty"`
	// VMM is the driver of the latest boot, and Settings its settings.
	VMM      string        `json:"vmm"`
	Settings spec.Resolved `json:"settings"`
	Dir      string        `json:"dir"`
	// Mounts are its live folders.
	Mounts []control.MountStatus `json:"mounts"`
	// Tools and Browser are as they are stored, which scripts must not depend on.
	Tools   []spec.Tool   `json:"-"`
	Browser *spec.Browser `json:"-"`
	// DiskUsed and RAMUsed are what it really takes of the host.
	DiskUsed int64 `json:"disk_used_bytes"`
	RAMUsed  int64 `json:"ram_used_bytes"`
	// Memory is nil if it has no vault.
	Memory *MemoryStatus `json:"memory,omitempty"`
	// Workspace is nil until a project has been copied in.
	Workspace *workspace.Report `json:"workspace,omitempty"`
	// Agent is nil if `sandbox agent` has not run in it, and nothing is blocked.
	Agent *state.Agent `json:"agent,omitempty"`
	// Processes is set only while it runs.
	control.Processes
}

// ToolchainStatus is a toolchain, and where it comes from: a folder of the host, Debian, or an installer.
type ToolchainStatus struct {
	Name   string `json:"name"`
	Source string `json:"source"`
}

func describeToolchains(set toolchain.Set) (all []ToolchainStatus) {
	for _, t := range set {
		all = append(all, ToolchainStatus{t.String(), t.Origin()})
	}
	return all
}

// Status describes the sandbox, and never starts it.
func (s *Sandbox) Status(ctx context.Context) (Status, error) {
	r, err := s.read()
	if err != nil {
		return Status{}, err
	}
	client := s.client()
	now, processes := client.Probe(ctx)
	status := Status{
		Name: s.Name(), State: now, Project: r.Project, Throwaway: r.Throwaway, Created: r.Created,
		Image: cmp.Or(s.dir.ImageDescription(), r.Image), VMM: r.VMM, Settings: r.Settings, Dir: string(s.dir),
		Toolchains: describeToolchains(r.Toolchains), Tools: r.Tools, Browser: r.Browser, Processes: processes, DiskUsed: s.dir.DiskUsed(),
		Memory: s.memoryStatus(ctx, r, now), Mounts: s.mountStatus(ctx, r, now), Workspace: s.workspaceStatus(),
		Agent: s.agentStatus(ctx, now),
	}
	drives, _ := s.dir.Live().Drives()
	for _, disk := range drives.ReadOnly {
		status.ReadOnly = append(status.ReadOnly, disk.ReadOnlyDisk)
	}
	if now == control.Running {
		if client.IsFrozen(ctx, control.AwakeRequest{Limit: client.Silence / 6, Now: true}) {
			status.State = control.Frozen
		}
		status.RAMUsed = privateMemory(processes.VMMPID) + privateMemory(processes.SupervisorPID)
	}
	return status, nil
}

// List describes every sandbox, in the order of their names.
func (m *Manager) List(ctx context.Context) []Status {
	m.sweep()
	sandboxes := m.All()
	all := make([]Status, len(sandboxes))
	var group errgroup.Group
	group.SetLimit(16)
	for i, s := range sandboxes {
		group.Go(func() (err error) {
			if all[i], err = s.Status(ctx); err != nil && s.dir.Exists() {
				all[i] = Status{Name: s.Name(), State: control.Unreadable, Problem: err.Error(), Dir: string(s.dir)}
			}
			return nil
		})
	}
	_ = group.Wait()
	return slices.DeleteFunc(all, func(removed Status) bool { return removed.Name == "" })
}

// privateMemory returns the bytes that a process shares with no other.
func privateMemory(pid int) (kB int64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, value, _ := strings.Cut(string(status), "RssAnon:")
	_, _ = fmt.Sscan(value, &kB)
	return kB << 10
}

// Log hands each line of the console to line, as the guest wrote it. With follow it goes on until the sandbox stops.
func (s *Sandbox) Log(ctx context.Context, follow bool, line func(string)) error {
	return s.dir.ReadLog(ctx, s.dir.ConsoleLog(), follow, line)
}
