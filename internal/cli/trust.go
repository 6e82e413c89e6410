package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
)

func newTrustCmd(a *app) *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:     "trust",
		Short:   "Agree to the settings in the project's sandbox.toml",
		GroupID: groupSetup,
		Long: `Agree to the settings in the project's sandbox.toml.

A cloned repository or an agent can write that file, so a key that could do harm
takes effect only once you trust it, and again after it changes.`,
		Example: "  sandbox trust",
		Args:    between(0, 0),
		RunE: func(*cobra.Command, []string) error {
			project, err := a.caller().Project()
			if err != nil {
				return err
			}
			file, changes, err := a.env.Trust(project)
			switch {
			case err != nil:
				return err
			case file.Path == "" && len(changes) == 0:
				return hint.With(fmt.Errorf("no %s here or in a directory above", config.FileName), "run this inside the project")
			case len(changes) == 0:
				a.ui.Notef("Nothing new to trust in %s.", file.Path)
			default:
				a.ui.Notef("Trusted in %s:", cmp.Or(file.Path, project))
			}
			if !asJSON(a, listOf(changes)) {
				for _, change := range changes {
					a.ui.Resultf("%s", change)
				}
			}
			if len(changes) > 0 {
				a.caller().WarnOfUnsupported(file.Unsupported())
				a.ui.Notef("A sandbox that is running gets that with the next `sandbox up`.")
			}
			return nil
		},
	})
}

// trustFlag adds --trust to a command that reads sandbox.toml, and to its subcommands.
func (a *app) trustFlag(cmd *cobra.Command) {
	cmd.PersistentFlags().BoolVar(&a.trust, "trust", false, "first agree to the settings in sandbox.toml, as \"sandbox trust\" does")
}
