package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
)

func newNetCmd(a *app) *cobra.Command {
	cmd := group("net", "Say what a sandbox may reach, and see what it did",
		newRuleCmd(a, "allow", "Let a sandbox reach hosts", "  sandbox net allow example.com '*.example.com'\n  sandbox net allow host.sandbox.internal:5432"),
		newRuleCmd(a, "deny", "Keep a sandbox from hosts, and cut its connections to them", "  sandbox net deny uploads.example.com"),
		newNetRmCmd(a), newNetLsCmd(a), newNetLogCmd(a))
	cmd.GroupID, cmd.Example = groupAccess, "  sandbox net allow example.com\n  sandbox net log -f"
	return cmd
}

func newNetLsCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls [NAME]",
		Short:   "List the rules, of which the last that matches wins",
		Example: "  sandbox net ls --json",
	}
	return a.onNamed(a.jsonFlag(cmd), func(ctx context.Context, s *sandbox.Sandbox) error {
		status, err := s.Network(ctx)
		if err != nil {
			return err
		}
		p := status.Policy
		if p.Rules = listOf(p.Rules); asJSON(a, p) {
			return nil
		}
		rows := [][]ui.Cell{ruleRow(p.Mode != policy.Open, "*", "--net "+string(p.Mode))}
		if p.Mode == policy.Ask {
			rows[0][0] = ui.Cell{Text: "ask", Tone: ui.Caution}
		}
		for _, rule := range p.Rules {
			if p.Mode != policy.None {
				rows = append(rows, ruleRow(rule.Deny, rule.Host.String(), sourceOf(rule)))
			}
		}
		if len(p.Only) > 0 {
			rows = append(rows, ruleRow(true, fmt.Sprint("all but ", p.Only), "its client's allow_out"))
		}
		a.ui.Table([]string{"RULE", "HOST", "FROM"}, rows)
		return nil
	})
}

func sourceOf(rule policy.Rule) string {
	if rule.ReadOnly {
		return rule.Source + ", for downloads"
	}
	return rule.Source
}

func ruleRow(deny bool, host, source string) []ui.Cell {
	if deny {
		return []ui.Cell{{Text: "deny", Tone: ui.Bad}, {Text: host}, {Text: source}}
	}
	return []ui.Cell{{Text: "allow", Tone: ui.Good}, {Text: host}, {Text: source}}
}

func newNetLogCmd(a *app) *cobra.Command {
	var follow bool
	cmd := &cobra.Command{
		Use:     "log [NAME]",
		Short:   "List connections as they end, with verdicts and bytes",
		Example: "  sandbox net log -f\n  sandbox net log --json | jq -r 'select(.verdict == \"denied\").host'",
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the sandbox stops")
	cmd.Flags().BoolVar(&a.json.isOn, "json", false, "print JSON, one object a line")
	return a.onNamed(cmd, func(ctx context.Context, s *sandbox.Sandbox) error {
		lines := json.NewEncoder(a.ui.Out)
		return s.NetLog(ctx, follow, func(e gateway.Entry) {
			if a.json.isOn {
				_ = lines.Encode(e)
			} else {
				a.ui.Event(e.Time, fmt.Sprintf("%-7s  %s", e.Verdict, e.Protocol), e.Target()+"  "+outcome(e))
			}
		})
	})
}

func outcome(e gateway.Entry) (text string) {
	if e.Lease != "" {
		text = "browser " + e.Lease + ": "
	}
	if e.Reason != "" {
		return text + e.Reason
	}
	text += fmt.Sprintf("sent %s, received %s", ui.Bytes(e.Sent), ui.Bytes(e.Received))
	if len(e.Secrets) > 0 {
		text += ", with " + strings.Join(e.Secrets, ", ")
	}
	if len(e.Unfilled) > 0 {
		text += ", with the unfilled placeholder of " + strings.Join(e.Unfilled, ", ")
	}
	return text
}
