package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
	"github.com/sandbox/sandbox/internal/wire"
)

func newLsCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls",
		Short:   "List sandboxes, and what they take of the host",
		GroupID: groupManage,
		Example: "  sandbox ls\n  sandbox ls --json | jq -r '.[].name'",
		Args:    between(0, 0),
	}
	return a.withManager(a.jsonFlag(cmd), func(ctx context.Context, m *sandbox.Manager, _ []string) error {
		all := m.List(ctx)
		infos := []statusInfo{}
		for _, s := range all {
			infos = append(infos, describeStatus(s))
		}
		if asJSON(a, infos) {
			return nil
		}
		if len(all) == 0 {
			a.ui.Notef("No sandboxes yet. `sandbox up` creates one.")
			return nil
		}
		var rows [][]ui.Cell
		for _, s := range all {
			row := ui.Row(s.Name, "", s.VMM, strconv.Itoa(s.Settings.CPUs), ramUsed(s), ui.Bytes(s.DiskUsed), cmp.Or(s.Project, "-"))
			row[1] = stateCell(s.State)
			rows = append(rows, row)
		}
		a.ui.Table([]string{"NAME", "STATE", "VMM", "CPUS", "RAM", "DISK", "PROJECT"}, rows)
		return nil
	})
}

func newStatusCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status [NAME]",
		Short:   "Describe a sandbox, and where its settings came from",
		GroupID: groupManage,
		Example: "  sandbox status\n  sandbox status big --json | jq -r .state",
	}
	return a.onNamed(a.jsonFlag(cmd), func(ctx context.Context, s *sandbox.Sandbox) error {
		status, err := s.Status(ctx)
		if err != nil {
			return err
		}
		info := describeStatus(status)
		if status.State == control.Running {
			all, _ := s.Processes(ctx) // the rest is worth showing without them
			info.Detached = slices.DeleteFunc(all, func(p wire.Process) bool { return !p.Detached })
		}
		if !asJSON(a, info) {
			a.ui.Table(nil, statusRows(info))
		}
		return nil
	})
}

func statusRows(s statusInfo) (rows [][]ui.Cell) {
	add := func(label, value string) {
		rows = append(rows, []ui.Cell{{Text: label, Tone: ui.Quiet}, {Text: value}})
	}
	add("name", s.Name)
	add("state", "")
	if rows[1][1] = stateCell(s.State); !s.Started.IsZero() {
		rows[1][1].Text += ", started " + ui.Ago(s.Started)
	}
	add("project", cmp.Or(s.Project, "-"))
	add("created", ui.Ago(s.Created))
	add("image", s.Image)
	add("vmm", s.VMM)
	add("using", fmt.Sprintf("%s of RAM, %s of disk", ui.Bytes(s.RAMUsed), ui.Bytes(s.DiskUsed)))
	for _, e := range s.Settings.Entries() {
		add(e.Label, e.Value+" ("+e.Source+")")
	}
	for _, t := range s.Toolchains {
		add("toolchain", t.Name+" ("+t.Source+")")
	}
	for _, disk := range s.ReadOnly {
		add("ro-disk", disk.String())
	}
	for _, tool := range s.Status.Tools {
		add("tool", tool.Name+" ("+tool.Source+")")
	}
	if g := s.Status.Browser; g != nil {
		add("tool", "browser ("+g.Source+")")
	}
	for _, p := range s.Detached {
		now := "running"
		if p.ExitStatus != nil {
			now = fmt.Sprint("exit status ", *p.ExitStatus)
		}
		add("detached", fmt.Sprintf("%d: %s (%s)", p.ID, shorten(p.Command, 60), now))
	}
	return slices.Concat(rows, mountRows(s.Mounts), workspaceRows(s.Status), memoryRows(s.Memory))
}

func stateCell(state control.State) ui.Cell {
	switch state {
	case control.Running:
		return ui.Cell{Text: string(state), Tone: ui.Good}
	case control.Suspended:
		return ui.Cell{Text: string(state), Tone: ui.Caution}
	case control.Stopped:
		return ui.Cell{Text: string(state), Tone: ui.Quiet}
	default:
		return ui.Cell{Text: string(state), Tone: ui.Bad}
	}
}

func ramUsed(s sandbox.Status) string {
	if s.State != control.Running && s.State != control.Frozen {
		return "-"
	}
	return ui.Bytes(s.RAMUsed)
}

type statusInfo struct {
	sandbox.Status
	grantsInfo
	// Detached are the guest's detached commands. `ls` leaves them out.
	Detached []wire.Process `json:"detached,omitempty"`
}

func describeStatus(s sandbox.Status) statusInfo {
	s.ReadOnly, s.Mounts = listOf(s.ReadOnly), listOf(s.Mounts)
	return statusInfo{Status: s, grantsInfo: describeGrants(s.Tools, s.Browser)}
}
