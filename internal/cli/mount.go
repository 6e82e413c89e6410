package cli

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/ui"
)

func newMountCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "mount HOST:GUEST[:ro|:git]...",
		Short:   "Share folders of the host with a sandbox, live",
		GroupID: groupDaily,
		Long: `Share folders of the host with a sandbox, which remembers them.

What the sandbox writes there changes your files at once, and no snapshot undoes
it. It can write nothing with :ro, and inside .git only with :git, since your
own git would run what it puts there.`,
		Example: "  sandbox mount ./data:/data:ro\n  sandbox mount ls\n  sandbox mount rm /data",
		Args:    between(1, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			mounts, err := a.parseMounts(args)
			if err != nil {
				return err
			}
			m, target, err := a.target(nil)
			if err != nil {
				return err
			}
			state, err := m.Mount(cmd.Context(), target.Name, mounts)
			if err != nil {
				return err
			}
			verb := "has"
			if state != sandbox.Running {
				verb = "is " + string(state) + ", and will have"
			}
			for _, mount := range mounts {
				a.ui.Notef("%s %s %s at %s (%s).", target.Name, verb, mount.Host, mount.Guest, accessWords[mount.Access])
			}
			return nil
		},
	}
	a.nameFlag(cmd, 0)
	cmd.ValidArgsFunction = completeFolders
	cmd.AddCommand(newMountLsCmd(a), newMountRmCmd(a))
	return cmd
}

var accessWords = map[spec.Access]string{
	spec.ReadOnly: "read-only", spec.ReadWrite: "writable but for .git", spec.WithGit: "writable, .git too",
}

func (a *app) parseMounts(specs []string) ([]spec.Mount, error) {
	if len(specs) == 0 {
		return nil, nil
	}
	m, err := a.manager()
	if err != nil {
		return nil, err
	}
	mounts, err := m.ParseMounts(specs)
	if err != nil {
		return nil, usageError{err}
	}
	return mounts, nil
}

func newMountRmCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "rm GUEST...",
		Short:   "Stop sharing folders; their files stay on the host",
		Example: "  sandbox mount rm /data",
		Args:    between(1, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			for i, arg := range args {
				if !path.IsAbs(arg) || strings.Contains(arg, ":") {
					return hint.With(usagef("%q is not a path in the sandbox", arg), "give one from the GUEST column of `sandbox mount ls`")
				}
				args[i] = path.Clean(arg)
			}
			m, target, err := a.target(nil)
			if err != nil {
				return err
			}
			removed, err := m.Unmount(cmd.Context(), target.Name, args)
			if err != nil {
				return err
			}
			for _, guest := range args {
				if slices.ContainsFunc(removed, func(m spec.Mount) bool { return m.Guest == guest }) {
					a.ui.Notef("Unmounted %s.", guest)
				} else {
					a.ui.Notef("%s has no live folder at %s.", target.Name, guest)
				}
			}
			return nil
		},
	}
	a.nameFlag(cmd, 0)
	cmd.ValidArgsFunction = anyOf(a.mountCandidates)
	return cmd
}

func (a *app) mounts(ctx context.Context, name []string) ([]sandbox.MountStatus, error) {
	m, target, err := a.target(name)
	if err != nil {
		return nil, err
	}
	status, err := m.Status(ctx, target.Name)
	return status.Mounts, err
}

func newMountLsCmd(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "ls [NAME]",
		Short:   "List the live folders",
		Example: "  sandbox mount ls --json | jq -r '.[].host'",
		Args:    between(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			mounts, err := a.mounts(cmd.Context(), args)
			switch {
			case err != nil:
				return err
			case asJSON:
				return ui.JSON(a.ui, mounts)
			case len(mounts) == 0:
				a.ui.Notef("No live folders. `sandbox mount ./data:/data` shares one.")
				return nil
			}
			var rows [][]ui.Cell
			for _, m := range mounts {
				rows = append(rows, append(ui.Row(m.Host, m.Guest), accessCell(m)))
			}
			a.ui.Table([]string{"HOST", "GUEST", "ACCESS"}, rows)
			return nil
		},
	}
	a.nameFlag(cmd, 1)
	jsonFlag(cmd, &asJSON)
	return cmd
}

func accessCell(m sandbox.MountStatus) ui.Cell {
	if m.Problem != "" {
		return ui.Cell{Text: "not mounted: " + m.Problem, Tone: ui.Bad}
	}
	return ui.Cell{Text: accessWords[m.Access]}
}

// mountRows are the part of `status` that is about live folders.
func mountRows(mounts []sandbox.MountStatus) (rows [][]ui.Cell) {
	for _, m := range mounts {
		cell := accessCell(m)
		cell.Text = m.Host + " at " + m.Guest + " (" + cell.Text + ")"
		rows = append(rows, []ui.Cell{{Text: "mount", Tone: ui.Quiet}, cell})
	}
	return rows
}
