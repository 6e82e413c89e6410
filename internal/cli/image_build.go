package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/images/oci"
	"github.com/sandbox/sandbox/internal/sandbox"
)

func newImageBuildCmd(a *app) *cobra.Command {
	var update bool
	cmd := a.projectImageCommand(&cobra.Command{
		Use:   "build",
		Short: "Build the project's image, with its packages and setup",
		Long: `Build the project's image, with the packages and setup of its sandbox.toml, run
its install, and get all else that its sandboxes need to start offline. The
first "up" does this too. A sandbox that exists takes the new image at
"sandbox reset".`,
		Example: "  sandbox image build\n  sandbox image build --update && sandbox reset",
		Args:    between(0, 0),
	}, func(ctx context.Context, m *sandbox.Manager, opts sandbox.UpOptions, _ []string) error {
		return a.reportReady(m.Build(ctx, opts, update))
	})
	cmd.Flags().BoolVar(&update, "update", false, "build again if the base or a package has a newer version, and install anew")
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
	}, func(ctx context.Context, m *sandbox.Manager, opts sandbox.UpOptions, args []string) error {
		pushed, err := m.Push(ctx, opts, oci.Ref(args[0]))
		if err == nil && !asJSON(a, map[string]oci.Ref{"reference": pushed}) {
			a.ui.Resultf("%s", pushed)
		}
		return err
	})
}

// projectImageCommand completes a command that acts on the image which a new sandbox would get here.
func (a *app) projectImageCommand(cmd *cobra.Command, act func(context.Context, *sandbox.Manager, sandbox.UpOptions, []string) error) *cobra.Command {
	var flags upFlags
	flags.addSettings(a, cmd, named("profile", "image", "driver"))
	a.trustFlag(cmd)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	return a.withManager(a.jsonFlag(cmd), func(ctx context.Context, m *sandbox.Manager, args []string) error {
		opts, err := flags.parse(a)
		if err != nil {
			return err
		}
		return act(ctx, m, opts, args)
	})
}
