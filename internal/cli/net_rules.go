package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/sandbox"
)

func newRuleCmd(a *app, verb, short, example string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   verb + " HOST[:PORT]...",
		Short: short,
		Long: short + `.

HOST is a name, *.domain, an address or a CIDR. The rule holds at once, and is
remembered. Where rules overlap, the latest wins.`,
		Example: example,
		Args:    a.hostArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			rules, err := parseRules(args, verb == "deny")
			if err != nil {
				return err
			}
			m, target, err := a.target(nil)
			if err != nil {
				return err
			}
			if _, err := m.ChangeNetwork(cmd.Context(), target.Name, sandbox.Network{Rules: rules}); err != nil {
				return err
			}
			status, err := m.NetworkStatus(cmd.Context(), target.Name)
			switch hosts := strings.Join(args, ", "); {
			case err != nil:
				return err
			case verb == "deny":
				a.ui.Notef("%s may not reach %s.", target.Name, hosts)
			case status.Policy.Mode == policy.None:
				a.ui.Warnf("%s may reach %s only after `sandbox up %[1]s --net allowlist`", target.Name, hosts)
			default:
				a.ui.Notef("%s may reach %s.", target.Name, hosts)
			}
			return nil
		},
	}
	a.nameFlag(cmd, 0)
	return cmd
}

// hostArgs catches a sandbox's name in front of the hosts, which would pass for one.
func (a *app) hostArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 1 && a.name == "" && a.isSandbox(args[0]) {
		return hint.With(usagef("%s is a sandbox, and not a host", args[0]), "run `%s -n %s`", cmd.CommandPath(), strings.Join(args, " "))
	}
	return between(1, -1)(cmd, args)
}

func newNetRmCmd(a *app) *cobra.Command {
	var trust bool
	cmd := &cobra.Command{
		Use:   "rm HOST[:PORT]...",
		Short: "Take back rules that allow, deny or --allow made",
		Long: `Take back rules that allow, deny or --allow made.

Give each as "sandbox net ls" shows it. The other rules then decide, with those
of sandbox.toml as it is now.`,
		Example: "  sandbox net rm example.com '*.example.com'",
		Args:    a.hostArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			named, err := parseRules(args, true)
			if err != nil {
				return err
			}
			m, target, err := a.target(nil)
			if err != nil {
				return err
			}
			before, err := m.NetworkStatus(cmd.Context(), target.Name)
			if err != nil {
				return err
			}
			var hosts []policy.Pattern
			for _, rule := range named {
				switch source := sourceOfRule(before.Policy, rule.Host); source {
				case sandbox.FromFlag:
					hosts = append(hosts, rule.Host)
				case "":
					a.ui.Notef("%s has no rule for %s.", target.Name, rule.Host)
				default:
					return hint.With(fmt.Errorf("the rule for %s comes from %s", rule.Host, source), "change it there, or overrule it with `sandbox net allow` or `deny`")
				}
			}
			if len(hosts) == 0 {
				return nil
			}
			load := func(project string) (config.File, error) { return a.settings(project, trust) }
			if err := m.ForgetRules(cmd.Context(), target.Name, hosts, load); err != nil {
				return err
			}
			after, err := m.NetworkStatus(cmd.Context(), target.Name)
			for _, host := range hosts {
				if source := sourceOfRule(after.Policy, host); source != "" {
					a.ui.Notef("Removed the rule for %s; the one from %s holds again.", host, source)
				} else {
					a.ui.Notef("Removed the rule for %s.", host)
				}
			}
			return err
		},
	}
	a.nameFlag(cmd, 0)
	trustFlag(cmd, &trust)
	return cmd
}

// sourceOfRule returns "" if p has no rule for host.
func sourceOfRule(p policy.Policy, host policy.Pattern) string {
	if at := slices.IndexFunc(p.Rules, func(r policy.Rule) bool { return r.Host == host }); at >= 0 {
		return p.Rules[at].Source
	}
	return ""
}
