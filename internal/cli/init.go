package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/sandbox"
)

func newInitCmd(a *app) *cobra.Command {
	var opts sandbox.InitOptions
	cmd := &cobra.Command{
		Use:     "init",
		Short:   "Make this directory a project, with a sandbox.toml",
		GroupID: groupSetup,
		Long: `Write a short, commented sandbox.toml, which makes this directory a project.
It has the toolchains and the install commands that the project's own files call
for, such as go.mod, package.json, pyproject.toml, Cargo.toml and pom.xml.

If the project has a devcontainer.json, the file refers to that instead. You
then agree to its content with "sandbox trust".

A git work tree is a project without one. A file that is there stays as it is.`,
		Example: "  sandbox init && sandbox run -- npm test",
		Args:    between(0, 0),
	}
	cmd.Flags().BoolVar(&opts.NoDevcontainer, "no-devcontainer", false, "pass over the project's devcontainer.json")
	cmd.Flags().BoolVar(&a.trust, "trust", false, "also agree to that file, as \"sandbox trust\" does")
	return a.withManager(a.jsonFlag(cmd), func(ctx context.Context, m *sandbox.Manager, _ []string) error {
		done, err := m.Init(ctx, opts)
		if err != nil {
			return err
		}
		a.reportInit(done)
		asJSON(a, done)
		return nil
	})
}

func (a *app) reportInit(done sandbox.Initialized) {
	if !done.Created {
		a.ui.Notef("%s is already there.", done.Path)
		return
	}
	note := func(label string, texts ...string) {
		for _, text := range texts {
			a.ui.Notef("%-11s  %s", label, text)
		}
	}
	note("found", done.Found...)
	note("passed over", done.PassedOver...)
	for _, t := range done.Toolchains {
		note("toolchain", t.Name+", from "+t.Source)
	}
	note("registry", done.Registries...)
	note("install", done.Install...)
	if !done.IsTrusted {
		a.ui.Notef("Wrote %s. If you agree to %s, run `sandbox trust`, and then `sandbox up`.", done.Path, done.Devcontainer)
		return
	}
	a.ui.Notef("Wrote %s. `sandbox up` starts its sandbox.", done.Path)
}
