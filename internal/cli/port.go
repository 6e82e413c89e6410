package cli

import (
	"context"
	"net/netip"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/ports"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
)

func newPortCmd(a *app) *cobra.Command {
	cmd := group("port", "Open a sandbox's ports on the host", newPortAddCmd(a), newPortRmCmd(a), newPortLsCmd(a))
	cmd.GroupID, cmd.Example = groupAccess, "  sandbox port add 3000\n  sandbox port ls"
	return cmd
}

func newPortAddCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add [[ADDRESS:]HOST:]GUEST...",
		Short: "Open ports, and print where",
		Long: `Open TCP ports of a sandbox on the host, and print where.

They are on the loopback unless an ADDRESS is given. A HOST of 0 is any free
port.`,
		Example: "  sandbox port add 3000\n  sandbox port add 8080:80 0.0.0.0:2222:22\n  curl $(sandbox port add 0:3000)",
		Args:    between(1, -1),
	}
	return a.onSandbox(a.jsonFlag(cmd), func(ctx context.Context, s *sandbox.Sandbox, args []string) error {
		open, err := s.AddPorts(ctx, args)
		if err == nil && len(open) == 0 {
			a.ui.Notef("%s is stopped; its ports open when it starts.", s.Name())
		}
		if err != nil || asJSON(a, listOf(open)) {
			return err
		}
		for _, p := range open {
			a.ui.Resultf("%s", hostOf(p))
		}
		return nil
	})
}

func hostOf(p ports.Published) string { return netip.AddrPortFrom(p.Address, p.Host).String() }

func newPortRmCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "rm PORT...",
		Short:   "Close ports, given as for add or by either number",
		Example: "  sandbox port rm 3000",
		Args:    between(1, -1),
	}
	return a.onSandbox(a.jsonFlag(cmd), func(ctx context.Context, s *sandbox.Sandbox, args []string) error {
		closed, unknown, err := s.RemovePorts(ctx, args)
		if err != nil {
			return err
		}
		for _, text := range unknown {
			a.ui.Notef("%s has no port %s open.", s.Name(), text)
		}
		var hosts []string
		for _, p := range closed {
			hosts = append(hosts, hostOf(p))
		}
		if asJSON(a, listOf(closed)); len(hosts) > 0 {
			a.ui.Notef("Closed %s.", strings.Join(hosts, ", "))
		}
		return nil
	})
}

func newPortLsCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls [NAME]",
		Short:   "List the ports",
		Example: "  sandbox port ls --json | jq '.[0].host_port'",
	}
	return a.onNamed(a.jsonFlag(cmd), func(ctx context.Context, s *sandbox.Sandbox) error {
		status, err := s.Network(ctx)
		switch {
		case err != nil:
			return err
		case asJSON(a, listOf(status.Ports)):
			return nil
		case len(status.Ports) == 0:
			a.ui.Notef("No ports. `sandbox port add 3000` opens one.")
			return nil
		}
		var rows [][]ui.Cell
		for _, p := range status.Ports {
			rows = append(rows, ui.Row(hostOf(p), strconv.Itoa(int(p.Guest))))
		}
		a.ui.Table([]string{"HOST", "GUEST"}, rows)
		return nil
	})
}
