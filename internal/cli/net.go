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
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "ls [NAME]",
		Short:   "List the rules, of which the last that matches wins",
		Example: "  sandbox net ls --json",
		Args:    between(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			status, err := a.networkStatus(cmd.Context(), args)
			if err != nil {
				return err
			}
			p := status.Policy
			if asJSON {
				p.Rules = listOf(p.Rules)
				return ui.JSON(a.ui, p)
			}
			rows := [][]ui.Cell{ruleRow(p.Mode != policy.Open, "*", "--net "+string(p.Mode))}
			for _, rule := range p.Rules {
				if p.Mode != policy.None {
					rows = append(rows, ruleRow(rule.Deny, rule.Host.String(), rule.Source))
				}
			}
			a.ui.Table([]string{"RULE", "HOST", "FROM"}, rows)
			return nil
		},
	}
	a.nameFlag(cmd, 1)
	jsonFlag(cmd, &asJSON)
	return cmd
}

func (a *app) networkStatus(ctx context.Context, name []string) (sandbox.NetworkStatus, error) {
	m, target, err := a.target(name)
	if err != nil {
		return sandbox.NetworkStatus{}, err
	}
	return m.NetworkStatus(ctx, target.Name)
}

func ruleRow(deny bool, host, source string) []ui.Cell {
	if deny {
		return []ui.Cell{{Text: "deny", Tone: ui.Bad}, {Text: host}, {Text: source}}
	}
	return []ui.Cell{{Text: "allow", Tone: ui.Good}, {Text: host}, {Text: source}}
}

func newNetLogCmd(a *app) *cobra.Command {
	var follow, asJSON bool
	cmd := &cobra.Command{
		Use:     "log [NAME]",
		Short:   "List connections as they end, with verdicts and bytes",
		Example: "  sandbox net log -f\n  sandbox net log --json | jq -r 'select(.verdict == \"denied\").host'",
		Args:    between(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			m, target, err := a.target(args)
			if err != nil {
				return err
			}
			lines := json.NewEncoder(a.ui.Out)
			return m.NetLog(cmd.Context(), target.Name, follow, func(e gateway.Entry) {
				if asJSON {
					_ = lines.Encode(e)
				} else {
					a.ui.Event(e.Time, fmt.Sprintf("%-7s  %s", e.Verdict, e.Protocol), e.Target()+"  "+outcome(e))
				}
			})
		},
	}
	a.nameFlag(cmd, 1)
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the sandbox stops")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, one object a line")
	return cmd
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
	return text
}

func networkRows(s sandbox.Status) (rows [][]ui.Cell) {
	row := func(label, value, source string) {
		rows = append(rows, []ui.Cell{{Text: label, Tone: ui.Quiet}, {Text: value + " (" + source + ")"}})
	}
	n, from := s.Settings.Network, s.Settings.Sources
	if agent := s.Settings.Agent; agent != "" {
		row("agent", agent, from.Agent)
	}
	row("net", string(n.Mode), from.Network)
	for _, rule := range n.Rules {
		row(ruleRow(rule.Deny, "", "")[0].Text, rule.Host.String(), rule.Source)
	}
	for _, port := range n.Ports {
		row("port", port.Value.String(), port.Source)
	}
	for _, secret := range n.Secrets {
		row("secret", secret.Value, secret.Source)
	}
	if n.Role != nil {
		row("aws role", strings.TrimSpace(n.Role.ARN+" "+n.Role.S3Prefix), from.Role)
	}
	return rows
}
