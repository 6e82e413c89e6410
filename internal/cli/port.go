package cli

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/ports"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/spec"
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
		RunE: func(cmd *cobra.Command, args []string) error {
			added, err := parsePorts(args)
			if err != nil {
				return err
			}
			m, target, err := a.target(nil)
			if err != nil {
				return err
			}
			state, err := m.ChangeNetwork(cmd.Context(), target.Name, sandbox.Network{Ports: added})
			if err != nil {
				return err
			}
			if state != sandbox.Running {
				a.ui.Notef("%s is stopped; its ports open when it starts.", target.Name)
				return nil
			}
			status, err := m.NetworkStatus(cmd.Context(), target.Name)
			for _, port := range added {
				if at := slices.IndexFunc(status.Ports, func(p ports.Published) bool { return p.Asked == port.Value }); at >= 0 {
					a.ui.Resultf("%s", hostOf(status.Ports[at]))
				}
			}
			return err
		},
	}
	a.nameFlag(cmd, 0)
	return cmd
}

func hostOf(p ports.Published) string { return netip.AddrPortFrom(p.Address, p.Host).String() }

func newPortRmCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "rm PORT...",
		Short:   "Close ports, given as for add or by either number",
		Example: "  sandbox port rm 3000",
		Args:    between(1, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			named, err := parsePorts(args)
			if err != nil {
				return err
			}
			m, target, err := a.target(nil)
			if err != nil {
				return err
			}
			status, err := m.NetworkStatus(cmd.Context(), target.Name)
			if err != nil {
				return err
			}
			var change sandbox.Network
			var closed []string
			for i, text := range args {
				before := len(change.Ports)
				for _, p := range status.Ports {
					if p.Asked == named[i].Value || text == strconv.Itoa(int(p.Host)) || text == strconv.Itoa(int(p.Guest)) {
						change.Ports = append(change.Ports, sandbox.Choice[spec.Port]{Value: p.Asked, Off: true})
						closed = append(closed, hostOf(p))
					}
				}
				if len(change.Ports) == before {
					a.ui.Notef("%s has no port %s open.", target.Name, text)
				}
			}
			if _, err := m.ChangeNetwork(cmd.Context(), target.Name, change); err != nil {
				return err
			}
			if len(closed) > 0 {
				a.ui.Notef("Closed %s.", strings.Join(closed, ", "))
			}
			return nil
		},
	}
	a.nameFlag(cmd, 0)
	return cmd
}

func newPortLsCmd(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "ls [NAME]",
		Short:   "List the ports",
		Example: "  sandbox port ls --json | jq '.[0].host_port'",
		Args:    between(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			status, err := a.networkStatus(cmd.Context(), args)
			switch {
			case err != nil:
				return err
			case asJSON:
				return ui.JSON(a.ui, listOf(status.Ports))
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
		},
	}
	a.nameFlag(cmd, 1)
	jsonFlag(cmd, &asJSON)
	return cmd
}
