package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/tools"
	"github.com/sandbox/sandbox/internal/ui"
)

func newToolsCmd(a *app) *cobra.Command {
	cmd := group("tools", "See what a sandbox may run on the host, and approve its calls",
		newToolsLsCmd(a), newToolsLogCmd(a), newToolsApproveCmd(a), newToolsRejectCmd(a))
	cmd.Long = cmd.Short + `.

A tool is a command, an HTTP API or an MCP server that sandbox.toml or your own
config.toml declares under [tools.NAME]. The guest calls it with "tools NAME",
and never sees its keys.`
	cmd.GroupID, cmd.Example = groupAccess, "  sandbox exec -- tools --help\n  sandbox tools approve"
	return cmd
}

func newToolsLsCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls [NAME]",
		Short:   "List the declared tools, and the calls that wait for you",
		Example: "  sandbox tools ls\n  sandbox tools ls --json | jq -r '.waiting[].id'",
	}
	return a.onNamed(a.jsonFlag(cmd), func(ctx context.Context, s *sandbox.Sandbox) error {
		status, err := s.Tools(ctx)
		rows := append(toolRows(status.Tools), browserToolRows(status.Browser)...)
		switch {
		case err != nil:
			return err
		case asJSON(a, toolsInfo{describeGrants(status.Tools, status.Browser), listOf(status.Waiting)}):
			return nil
		case len(rows) == 0 && len(status.Waiting) > 0:
		case len(rows) == 0:
			a.ui.Notef("No tools. Declare one under [tools.NAME] in sandbox.toml, then run `sandbox up --trust`.")
		default:
			a.ui.Table([]string{"TOOL", "KIND", "ACTIONS", "ASKS", "FROM", "RUNS"}, rows)
		}
		if len(status.Waiting) > 0 && len(rows) > 0 {
			a.ui.Resultf("")
		}
		if len(status.Waiting) > 0 {
			a.ui.Table([]string{"WAITING", "EXPIRES", "CALL"}, questionRows(status.Waiting))
		}
		return nil
	})
}

func toolRows(specs []spec.Tool) (rows [][]ui.Cell) {
	list := func(names []string, none string) string {
		if len(names) == 0 {
			return none
		}
		return strings.Join(names, ",")
	}
	for _, s := range specs {
		runs := s.URL + tools.Words(declaredCommand(s))
		rows = append(rows, ui.Row(s.Name, s.Kind(), list(s.Rules.Only, "*"), list(s.Rules.Ask, "-"), s.Source, runs))
	}
	return rows
}

func questionRows(questions []tools.Question) (rows [][]ui.Cell) {
	for _, q := range questions {
		rows = append(rows, []ui.Cell{{Text: q.ID, Tone: ui.Caution}, {Text: ui.Ago(q.Expires)}, {Text: shorten(q.String(), 100)}})
	}
	return rows
}

func shorten(text string, most int) string {
	if len([]rune(text)) <= most {
		return text
	}
	return fmt.Sprintf("%.*s...", most-3, text)
}

func newToolsLogCmd(a *app) *cobra.Command {
	var follow bool
	cmd := &cobra.Command{
		Use:     "log [NAME]",
		Short:   "List every call, with its arguments and its verdicts",
		Example: "  sandbox tools log -f\n  sandbox tools log --json | jq 'select(.verdict == \"started\")'",
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the sandbox stops")
	cmd.Flags().BoolVar(&a.json.isOn, "json", false, "print JSON, one object a line")
	return a.onNamed(cmd, func(ctx context.Context, s *sandbox.Sandbox) error {
		lines := json.NewEncoder(a.ui.Out)
		lines.SetEscapeHTML(false)
		return s.ToolLog(ctx, follow, func(e tools.Event) {
			if a.json.isOn {
				_ = lines.Encode(e)
			} else {
				a.ui.Event(e.Time, fmt.Sprintf("%s  %-9s", e.ID, e.Verdict), eventText(e))
			}
		})
	})
}

func eventText(e tools.Event) string {
	text := e.String()
	if e.Digest != "" {
		text += "..."
	}
	if e.Exit != nil {
		text += fmt.Sprintf(": exit %d after %gs", *e.Exit, float64(e.Duration)/1000)
	}
	if e.Reason != "" {
		text += ": " + e.Reason
	}
	if e.Skipped > 0 {
		text += fmt.Sprintf(" (after %d more refusals)", e.Skipped)
	}
	return text
}
