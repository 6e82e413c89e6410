package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/sandbox"
)

func newDownCmd(a *app) *cobra.Command {
	var all bool
	var opts sandbox.StopOptions
	cmd := &cobra.Command{
		Use:     "down [NAME...]",
		Short:   "Stop sandboxes; their disks stay",
		GroupID: groupDaily,
		Example: "  sandbox down\n  sandbox down --all",
	}
	a.nameFlag(cmd, -1)
	cmd.Flags().BoolVar(&all, "all", false, "stop every sandbox")
	noPushFlag(cmd, &opts.NoPush)
	return a.withManager(a.jsonFlag(cmd), func(ctx context.Context, m *sandbox.Manager, args []string) (err error) {
		sandboxes := m.All()
		if all && (len(args) > 0 || a.name != "") {
			return usagef("--all cannot be combined with a name")
		} else if !all {
			if sandboxes, err = a.findAll(args); err != nil {
				return err
			}
		}
		results := make([]downInfo, len(sandboxes))
		defer func() { asJSON(a, results) }()
		return a.each(ctx, sandboxes, all, func(i int, s *sandbox.Sandbox) error {
			wasUp, err := s.Down(ctx, opts)
			switch results[i] = (downInfo{s.Name(), wasUp}); {
			case err != nil && !errors.Is(err, sandbox.ErrNotPushed):
			case wasUp:
				a.ui.Notef("%s is down.", s.Name())
			case !all:
				a.ui.Notef("%s is already down.", s.Name())
			}
			return err
		})
	})
}

type downInfo struct {
	Sandbox string `json:"sandbox"`
	WasUp   bool   `json:"was_up"`
}
