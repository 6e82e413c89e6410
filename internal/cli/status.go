package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
)

func newLsCmd(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "ls",
		Short:   "List sandboxes, and what they take of the host",
		GroupID: groupManage,
		Example: "  sandbox ls\n  sandbox ls --json | jq -r '.[].name'",
		Args:    between(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			m, err := a.manager()
			if err != nil {
				return err
			}
			all := m.List(cmd.Context())
			if asJSON {
				infos := []statusInfo{}
				for _, s := range all {
					infos = append(infos, describeStatus(s))
				}
				return ui.JSON(a.ui, infos)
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
		},
	}
	jsonFlag(cmd, &asJSON)
	return cmd
}

func newStatusCmd(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "status [NAME]",
		Short:   "Describe a sandbox, and where its settings came from",
		GroupID: groupManage,
		Example: "  sandbox status\n  sandbox status big --json | jq -r .state",
		Args:    between(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			m, target, err := a.target(args)
			if err != nil {
				return err
			}
			s, err := m.Status(cmd.Context(), target.Name)
			if err != nil {
				return err
			}
			if asJSON {
				return ui.JSON(a.ui, describeStatus(s))
			}
			a.ui.Table(nil, statusRows(s))
			return nil
		},
	}
	a.nameFlag(cmd, 1)
	jsonFlag(cmd, &asJSON)
	return cmd
}

func statusRows(s sandbox.Status) [][]ui.Cell {
	row := func(label, value string) []ui.Cell { return []ui.Cell{{Text: label, Tone: ui.Quiet}, {Text: value}} }
	setting := func(label, value, source string) []ui.Cell { return row(label, value+" ("+source+")") }
	state := []ui.Cell{{Text: "state", Tone: ui.Quiet}, stateCell(s.State)}
	if !s.Started.IsZero() {
		state[1].Text += ", started " + ui.Ago(s.Started)
	}
	set, from := s.Settings, s.Settings.Sources
	system := setting("profile", set.Profile, from.Profile)
	if set.Image != "" {
		system = setting("base", set.Image, from.Image)
	}
	idle := "never suspends"
	if set.Idle > 0 {
		idle = "suspends after " + (time.Duration(set.Idle) * time.Second).String()
	}
	return slices.Concat([][]ui.Cell{
		row("name", s.Name),
		state,
		row("project", cmp.Or(s.Project, "-")),
		row("created", ui.Ago(s.Created)),
		row("image", s.Image),
		row("vmm", s.VMM),
		row("using", fmt.Sprintf("%s of RAM, %s of disk", ui.Bytes(s.RAMUsed), ui.Bytes(s.DiskUsed))),
		system,
		setting("init", set.Init, from.Init),
		setting("cpus", strconv.Itoa(set.CPUs), from.CPUs),
		setting("ram", set.RAM.String(), from.RAM),
		setting("disk", set.Disk.String(), from.Disk),
		setting("driver", set.Driver, from.Driver),
		setting("idle", idle, from.Idle),
	}, readOnlyRows(s.ReadOnly), mountRows(s.Mounts), networkRows(s), toolStatusRows(s), browserStatusRows(s.Browser), workspaceRows(s), memoryRows(s.Memory))
}

func stateCell(state sandbox.State) ui.Cell {
	switch state {
	case sandbox.Running:
		return ui.Cell{Text: string(state), Tone: ui.Good}
	case sandbox.Suspended:
		return ui.Cell{Text: string(state), Tone: ui.Caution}
	case sandbox.Stopped:
		return ui.Cell{Text: string(state), Tone: ui.Quiet}
	default:
		return ui.Cell{Text: string(state), Tone: ui.Bad}
	}
}

func ramUsed(s sandbox.Status) string {
	if s.State != sandbox.Running && s.State != sandbox.Frozen {
		return "-"
	}
	return ui.Bytes(s.RAMUsed)
}

func newLogsCmd(a *app) *cobra.Command {
	var follow bool
	cmd := &cobra.Command{
		Use:     "logs [NAME]",
		Short:   "Print a sandbox's console and the output of detached commands",
		GroupID: groupManage,
		Example: "  sandbox logs -f",
		Args:    between(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			m, target, err := a.target(args)
			if err != nil {
				return err
			}
			return m.Log(cmd.Context(), target.Name, follow, func(line string) { a.ui.Resultf("%s", line) })
		},
	}
	a.nameFlag(cmd, 1)
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the sandbox stops")
	return cmd
}

type statusInfo struct {
	sandbox.Status
	grantsInfo
}

func describeStatus(s sandbox.Status) statusInfo {
	s.ReadOnly, s.Mounts = listOf(s.ReadOnly), listOf(s.Mounts)
	return statusInfo{s, describeGrants(s.Tools, s.Browser)}
}
