package cli

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/ui"
)

const (
	watchPoll = time.Second
	// workMaxAge is how long `ls --watch` shows a count of work, which costs a guest a scan of its project.
	workMaxAge = 10 * time.Second
)

func newLsCmd(a *app) *cobra.Command {
	var watches bool
	cmd := &cobra.Command{
		Use:     "ls",
		Short:   "List sandboxes, their agents, and what they take of the host",
		GroupID: groupManage,
		Example: "  sandbox ls\n  sandbox ls --watch\n  sandbox ls --json | jq -r '.[].name'",
		Args:    between(0, 0),
	}
	cmd.Flags().BoolVarP(&watches, "watch", "w", false, "keep the list up to date until Ctrl-C")
	return a.withManager(a.jsonFlag(cmd), func(ctx context.Context, m *sandbox.Manager, _ []string) error {
		if watches {
			return a.watchList(ctx, m)
		}
		switch infos := (workCounts{}).list(ctx, m); {
		case asJSON(a, infos):
		case len(infos) == 0:
			a.ui.Notef("No sandboxes yet. `sandbox up` creates one.")
		default:
			a.ui.Table(listTable(infos))
		}
		return nil
	})
}

// watchList redraws the list on a terminal. Elsewhere it prints it again when a sandbox or an agent has changed its state.
func (a *app) watchList(ctx context.Context, m *sandbox.Manager) error {
	counts, told := workCounts{}, "nothing yet"
	var screen *ui.Screen
	if ui.IsTerminal(a.ui.Out) && !a.json.isOn {
		screen = a.ui.TakeScreen()
		defer screen.Close()
	}
	for {
		infos := counts.list(ctx, m)
		var states strings.Builder
		for _, s := range infos {
			states.WriteString(strings.Join([]string{s.Name, string(s.State), agentCell(s.Agent).Text, workText(s.Unapplied), "\n"}, " "))
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case screen != nil:
			screen.Table(listTable(infos))
		case states.String() == told:
		case a.json.isOn:
			_, _ = a.ui.Out.Write(marshal(infos))
		default:
			a.ui.Table(listTable(infos))
			a.ui.Resultf("")
		}
		told = states.String()
		select {
		case <-ctx.Done():
		case <-time.After(watchPoll):
		}
	}
}

// workCounts has the latest count of each sandbox's work, by name.
type workCounts map[string]*workCount

type workCount struct {
	work    *control.WorkSummary
	at      time.Time
	inState state.AgentState
}

// list describes every sandbox, with the work of those that run if any has had an agent. Without one, a list stays instant.
func (counts workCounts) list(ctx context.Context, m *sandbox.Manager) []statusInfo {
	all := m.List(ctx)
	infos := make([]statusInfo, len(all))
	hasAgents := slices.ContainsFunc(all, func(s sandbox.Status) bool { return s.Agent != nil })
	var counting sync.WaitGroup
	for i, status := range all {
		if infos[i] = describeStatus(status); !hasAgents || !canCountWork(status) {
			continue
		}
		count := cmp.Or(counts[status.Name], &workCount{})
		counts[status.Name] = count
		agent := cmp.Or(status.Agent, &state.Agent{}).State
		counting.Go(func() {
			if s, err := m.Find(status.Name); err == nil && (time.Since(count.at) > workMaxAge || count.inState != agent) {
				*count = workCount{s.UnappliedWork(ctx), time.Now(), agent}
			}
			infos[i].Unapplied = count.work
		})
	}
	counting.Wait()
	return infos
}

// canCountWork reports whether a sandbox can be asked for its work.
func canCountWork(s sandbox.Status) bool { return s.State == control.Running && s.Workspace != nil }

// listTable has columns for agents only if there is one. They come last, so that the others keep their places.
func listTable(infos []statusInfo) (header []string, rows [][]ui.Cell) {
	header = []string{"NAME", "STATE", "VMM", "CPUS", "RAM", "DISK", "PROJECT"}
	hasAgents := slices.ContainsFunc(infos, func(s statusInfo) bool { return s.Agent != nil })
	if hasAgents {
		header = append(header, "UNAPPLIED", "AGENT")
	}
	for _, s := range infos {
		row := ui.Row(s.Name, "", s.VMM, strconv.Itoa(s.Settings.CPUs), ramUsed(s.Status), ui.Bytes(s.DiskUsed), cmp.Or(s.Project, "-"))
		if row[1] = stateCell(s.State); hasAgents {
			work := ui.Cell{Text: workText(s.Unapplied)}
			if s.Unapplied == nil && s.Workspace != nil {
				work.Text = "?"
			}
			row = append(row, work, agentCell(s.Agent))
		}
		rows = append(rows, row)
	}
	return header, rows
}

func workText(work *control.WorkSummary) string {
	if work == nil {
		return "-"
	}
	var parts []string
	if work.Files > 0 {
		parts = append(parts, ui.Count(work.Files, "file"))
	}
	if work.Commits {
		parts = append(parts, "commits")
	}
	if work.Other {
		parts = append(parts, "a stash or work tree")
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

func agentCell(agent *state.Agent) ui.Cell {
	if agent == nil {
		return ui.Cell{Text: "-"}
	}
	return ui.Cell{Text: agent.String(), Tone: agentTone(*agent)}
}

func agentTone(agent state.Agent) ui.Tone {
	switch {
	case agent.HasSucceeded():
		return ui.Good
	case agent.IsOver():
		return ui.Bad
	case agent.State == state.AwaitingInput || agent.State == state.Blocked:
		return ui.Caution
	}
	return ui.Plain
}
