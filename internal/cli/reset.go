package cli

import "github.com/spf13/cobra"

func newResetCmd(a *app) *cobra.Command {
	var opts upOptions
	cmd := &cobra.Command{
		Use:     "reset [NAME]",
		Short:   "Give a sandbox a fresh system; /home, /workspace and /memory stay",
		GroupID: groupState,
		Long: `Reboot a sandbox on the image that a new one would get. Its processes end, and
all its files are discarded but those in /home, /workspace and /memory. Its
snapshots stay, each with the image that it had. It takes most flags of up.
"sandbox undo" brings the old system back.`,
		Example: "  sandbox reset\n  sandbox image pull --update && sandbox reset\n  sandbox reset big --image ubuntu:24.04",
		Args:    between(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			m, target, err := a.target(args)
			if err != nil {
				return err
			}
			up, err := opts.resolve(a)
			if err != nil {
				return err
			}
			defer a.reportTimes()
			image, err := m.Reset(cmd.Context(), target.Name, up)
			if err == nil {
				a.ui.Notef("%s is up on %s. Its files outside /home, /workspace and /memory are gone; `sandbox undo %[1]s` brings them back.", target.Name, image)
			}
			return err
		},
	}
	a.nameFlag(cmd, 1)
	opts.addTo(a, cmd)
	return cmd
}
