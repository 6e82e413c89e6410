package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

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
	}
	return a.onSandbox(a.jsonFlag(cmd), func(ctx context.Context, s *sandbox.Sandbox, args []string) error {
		p, err := s.AddRules(ctx, args, verb == "deny")
		switch hosts := strings.Join(args, ", "); {
		case err != nil:
			return err
		case verb == "deny":
			a.ui.Notef("%s may not reach %s.", s.Name(), hosts)
		case p.Mode == policy.None:
			a.ui.Warnf("%s may reach %s only after `sandbox up %[1]s --net allowlist`", s.Name(), hosts)
		default:
			a.ui.Notef("%s may reach %s.", s.Name(), hosts)
		}
		asJSON(a, p)
		return nil
	})
}

// hostArgs catches a sandbox's name in front of the hosts, which would pass for one.
func (a *app) hostArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 1 && a.name == "" && a.isSandbox(args[0]) {
		return hint.With(usagef("%s is a sandbox, and not a host", args[0]), "run `%s -n %s`", cmd.CommandPath(), strings.Join(args, " "))
	}
	return between(1, -1)(cmd, args)
}

func newNetRmCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rm HOST[:PORT]...",
		Short: "Take back rules that allow, deny or --allow made",
		Long: `Take back rules that allow, deny or --allow made.

Give each as "sandbox net ls" shows it. The other rules then decide, with those
of sandbox.toml as it is now.`,
		Example: "  sandbox net rm example.com '*.example.com'",
		Args:    a.hostArgs,
	}
	a.trustFlag(cmd)
	return a.onSandbox(a.jsonFlag(cmd), func(ctx context.Context, s *sandbox.Sandbox, args []string) error {
		results, err := s.RemoveRules(ctx, args)
		if err != nil {
			return err
		}
		for _, r := range results {
			if !r.Removed {
				a.ui.Notef("%s has no rule for %s.", s.Name(), r.Host)
			}
		}
		for _, r := range results {
			if r.Uncovered != "" {
				a.ui.Notef("Removed the rule for %s; the one from %s holds again.", r.Host, r.Uncovered)
			} else if r.Removed {
				a.ui.Notef("Removed the rule for %s.", r.Host)
			}
		}
		asJSON(a, results)
		return nil
	})
}
