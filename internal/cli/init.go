package cli

import (
	"github.com/spf13/cobra"
)

func newInitCmd(a *app) *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:     "init",
		Short:   "Make this directory a project, with a sandbox.toml",
		GroupID: groupSetup,
		Long: `Write a short, commented sandbox.toml, which makes this directory a project.
It names the packages that a go.mod, package.json or pyproject.toml calls for.

A git work tree is a project without one. A file that is there stays as it is.`,
		Example: "  sandbox init",
		Args:    between(0, 0),
		RunE: func(*cobra.Command, []string) error {
			path, created, err := a.env.Init(a.env.WorkDir)
			switch {
			case err != nil:
				return err
			case created:
				a.ui.Notef("Wrote %s. `sandbox up` starts its sandbox.", path)
			default:
				a.ui.Notef("%s is already there.", path)
			}
			asJSON(a, struct {
				Path    string `json:"path"`
				Created bool   `json:"created"`
			}{path, created})
			return nil
		},
	})
}
