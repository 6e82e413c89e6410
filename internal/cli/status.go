package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
	"github.com/sandbox/sandbox/internal/wire"
)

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
		if canCountWork(status) {
			info.Unapplied = s.UnappliedWork(ctx)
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
	rows = append(rows, agentRows(s)...)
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

func agentRows(s statusInfo) (rows [][]ui.Cell) {
	agent := s.Agent
	if agent == nil {
		return nil
	}
	add := func(label, value string) {
		if value != "" {
			rows = append(rows, []ui.Cell{{Text: label, Tone: ui.Quiet}, {Text: value}})
		}
	}
	rows = append(rows, []ui.Cell{{Text: "activity", Tone: ui.Quiet}, agentCell(agent)})
	if agent.Job != 0 {
		add("agent's job", fmt.Sprintf("%d, started %s", agent.Job, ui.Ago(agent.Started)))
	}
	add("it says", agent.Text)
	for _, question := range agent.Questions {
		add("asks", fmt.Sprintf("%s (see `sandbox tools approve -n %s`)", question, s.Name))
	}
	add("denied", strings.Join(agent.Denied, ", "))
	if agent.Try != nil {
		add("branch", agent.Try.Branch)
		add("problem", agent.Try.Problem)
	}
	if s.Unapplied != nil {
		add("unapplied", workText(s.Unapplied))
	}
	return rows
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
	// Unapplied is set only for a running sandbox that has had an agent.
	Unapplied *control.WorkSummary `json:"unapplied,omitempty"`
}

func describeStatus(s sandbox.Status) statusInfo {
	s.ReadOnly, s.Mounts = listOf(s.ReadOnly), listOf(s.Mounts)
	return statusInfo{Status: s, grantsInfo: describeGrants(s.Tools, s.Browser)}
}
