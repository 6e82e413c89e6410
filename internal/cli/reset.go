package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/sandbox"
)

func newResetCmd(a *app) *cobra.Command {
	var flags upFlags
	cmd := &cobra.Command{
		Use:     "reset [NAME]",
		Short:   "Give a sandbox a fresh system; /home, /workspace and /memory stay",
		GroupID: groupState,
		Long: `Reboot a sandbox on the image that a new one would get. Its processes end, and
all its files are discarded but those in /home, /workspace and /memory. Its
snapshots stay, each with the image that it had. It takes most flags of up.
"sandbox undo" brings the old system back.`,
		Example: "  sandbox reset\n  sandbox image pull --update && sandbox reset\n  sandbox reset big --image ubuntu:24.04",
	}
	flags.addTo(a, cmd)
	return a.onNamed(a.jsonFlag(cmd), func(ctx context.Context, s *sandbox.Sandbox) error {
		opts, err := flags.parse(a)
		if err != nil {
			return err
		}
		defer a.reportTimes()
		image, err := s.Reset(ctx, opts)
		if err == nil {
			asJSON(a, resetInfo{s.Name(), image})
			a.ui.Notef("%s is up on %s. Its files outside /home, /workspace and /memory are gone; `sandbox undo %[1]s` brings them back.", s.Name(), image)
		}
		return err
	})
}

type resetInfo struct {
	Sandbox string `json:"sandbox"`
	Image   string `json:"image"`
}
