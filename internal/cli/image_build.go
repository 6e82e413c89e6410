package cli

import (
	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/images/oci"
	"github.com/sandbox/sandbox/internal/sandbox"
)

func newImageBuildCmd(a *app) *cobra.Command {
	var update bool
	cmd := a.projectImageCommand(&cobra.Command{
		Use:   "build",
		Short: "Build the project's image, with its packages and setup",
		Long: `Build the project's image, with the packages and setup of its sandbox.toml, and
get all else that its sandboxes need to start offline. The first "up" does this
too. A sandbox that exists takes the new image at "sandbox reset".`,
		Example: "  sandbox image build\n  sandbox image build --update && sandbox reset",
		Args:    between(0, 0),
	}, func(cmd *cobra.Command, _ []string, m *sandbox.Manager, project string, opts sandbox.UpOptions) error {
		built, err := m.Build(cmd.Context(), project, opts, update)
		for _, artifact := range built {
			a.ui.Notef("Ready: %s", artifact.Description)
		}
		return err
	})
	cmd.Flags().BoolVar(&update, "update", false, "build again if the base or a package has a newer version")
	return cmd
}

func newImagePushCmd(a *app) *cobra.Command {
	return a.projectImageCommand(&cobra.Command{
		Use:   "push REF",
		Short: "Put the project's image, and the kernel, into a registry",
		Long: `Put the project's image into a registry, with the kernel and a blank disk, and
print its reference by digest. It is built first if need be. Others then use it
with "sandbox image pull REF" and --image REF, and build nothing.`,
		Example: "  sandbox image push registry.example.com/team/app-sandbox:v1",
		Args:    between(1, 1),
	}, func(cmd *cobra.Command, args []string, m *sandbox.Manager, project string, opts sandbox.UpOptions) error {
		to := oci.Ref(args[0])
		if err := to.CheckRemote(); err != nil {
			return usageError{err}
		}
		pushed, err := m.Push(cmd.Context(), project, opts, to)
		if err == nil {
			a.ui.Resultf("%s", pushed)
		}
		return err
	})
}

// projectImageCommand completes a command that acts on the image which a new sandbox would get here.
func (a *app) projectImageCommand(cmd *cobra.Command, act func(*cobra.Command, []string, *sandbox.Manager, string, sandbox.UpOptions) error) *cobra.Command {
	var opts upOptions
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		up, err := opts.resolve(a)
		if err != nil {
			return err
		}
		m, err := a.manager()
		if err != nil {
			return err
		}
		project, err := config.FindProject(currentDir())
		if err != nil {
			return err
		}
		return act(cmd, args, m, project, up)
	}
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	opts.addImageTo(a, cmd)
	choiceFlag(cmd, &opts.flags.Driver, "driver", "the VMM", sandbox.Drivers)
	return cmd
}
