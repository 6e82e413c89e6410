package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
)

func newTrustCmd(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "trust",
		Short:   "Agree to the settings in the project's sandbox.toml",
		GroupID: groupSetup,
		Long: `Agree to the settings in the project's sandbox.toml.

A cloned repository or an agent can write that file, so a key that could do harm
takes effect only once you trust it, and again after it changes.`,
		Example: "  sandbox trust",
		Args:    between(0, 0),
		RunE: func(*cobra.Command, []string) error {
			project, err := config.FindProject(currentDir())
			if err != nil {
				return err
			}
			file, changes, err := config.ProcessEnv().Trust(project)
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
			for _, change := range changes {
				a.ui.Resultf("%s", change)
			}
			if len(changes) > 0 {
				a.ui.Notef("A sandbox that is running gets that with the next `sandbox up`.")
			}
			return nil
		},
	}
}

// trustFlag adds --trust to a command that calls settings, and to its subcommands.
func trustFlag(cmd *cobra.Command, value *bool) {
	cmd.PersistentFlags().BoolVar(value, "trust", false, "first agree to the settings in sandbox.toml, as \"sandbox trust\" does")
}

// settings returns the sandbox.toml of project, which may be "". With trust,
// it agrees to what is new there instead of failing.
func (a *app) settings(project string, trust bool) (config.File, error) {
	if !trust {
		return config.ProcessEnv().Load(project)
	}
	file, changes, err := config.ProcessEnv().Trust(project)
	for _, change := range changes {
		a.ui.Notef("Trusted: %s", change)
	}
	return file, err
}
