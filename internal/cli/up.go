package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/sandbox"
)

func newUpCmd(a *app) *cobra.Command {
	var flags upFlags
	cmd := &cobra.Command{
		Use:     "up [NAME]",
		Short:   "Create or start a sandbox",
		GroupID: groupDaily,
		Long: `Create or start a sandbox, and return when commands can run in it.

A sandbox remembers these flags. If it is running with other settings, up fails
unless --restart allows a reboot.`,
		Example: `  sandbox up
  sandbox up big --cpus 8 --ram 16G
  sandbox up --allow example.com --secret API_KEY -p 3000`,
	}
	flags.addTo(a, cmd)
	cmd.Flags().BoolVar(&flags.restart, "restart", false, "reboot if a change of settings needs it")
	return a.onNamed(a.jsonFlag(cmd), func(ctx context.Context, s *sandbox.Sandbox) error {
		opts, err := flags.parse(a)
		if err != nil {
			return err
		}
		defer a.reportTimes()
		outcome, err := s.Up(ctx, opts)
		switch {
		case err != nil:
			return err
		case outcome == sandbox.Unchanged:
			a.ui.Notef("%s is already up.", s.Name())
		default:
			a.ui.Notef("%s is up (%s).", s.Name(), outcome)
		}
		asJSON(a, upInfo{s.Name(), outcome})
		return nil
	})
}

type upInfo struct {
	Sandbox string          `json:"sandbox"`
	Outcome sandbox.Outcome `json:"outcome"`
}

// reportTimes prints what --verbose has recorded.
func (a *app) reportTimes() {
	if a.watch == nil {
		return
	}
	var total time.Duration
	for _, lap := range a.watch.Laps {
		total += lap.Took
		a.ui.Notef("%9.1f ms  %s", lap.Took.Seconds()*1000, lap.Name)
	}
	a.ui.Notef("%9.1f ms  in all", total.Seconds()*1000)
}
