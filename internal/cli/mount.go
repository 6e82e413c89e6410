package cli

import (
	"context"
	"path"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/ui"
)

func newMountCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "mount HOST:GUEST[:ro|:git]...",
		Short:   "Share folders of the host with a sandbox, live",
		GroupID: groupDaily,
		Long: `Share folders or single files of the host with a sandbox, which remembers them.

What the sandbox writes there changes your files at once, and no snapshot undoes
it. It can write nothing with :ro, and inside .git only with :git, since your
own git would run what it puts there.`,
		Example:           "  sandbox mount ./data:/data:ro\n  sandbox mount ls\n  sandbox mount rm /data",
		Args:              between(1, -1),
		ValidArgsFunction: completeFolders,
	}
	cmd.AddCommand(newMountLsCmd(a), newMountRmCmd(a))
	return a.onSandbox(a.jsonFlag(cmd), func(ctx context.Context, s *sandbox.Sandbox, args []string) error {
		mounts, now, err := s.Mount(ctx, args)
		if err != nil {
			return err
		}
		verb := "has"
		if now != control.Running {
			verb = "is " + string(now) + ", and will have"
		}
		for _, mount := range mounts {
			a.ui.Notef("%s %s %s at %s (%s).", s.Name(), verb, mount.Host, mount.Guest, accessWords[mount.Access])
		}
		asJSON(a, mounts)
		return nil
	})
}

var accessWords = map[spec.Access]string{
	spec.ReadOnly: "read-only", spec.ReadWrite: "writable but for .git", spec.WithGit: "writable, .git too",
}

func newMountRmCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "rm GUEST...",
		Short:             "Stop sharing folders; their files stay on the host",
		Example:           "  sandbox mount rm /data",
		Args:              between(1, -1),
		ValidArgsFunction: anyOf(a.mountCandidates),
	}
	return a.onSandbox(a.jsonFlag(cmd), func(ctx context.Context, s *sandbox.Sandbox, args []string) error {
		removed, err := s.Unmount(ctx, args)
		if err != nil {
			return err
		}
		for _, arg := range args {
			if guest := path.Clean(arg); slices.ContainsFunc(removed, func(m spec.Mount) bool { return m.Guest == guest }) {
				a.ui.Notef("Unmounted %s.", guest)
			} else {
				a.ui.Notef("%s has no live folder at %s.", s.Name(), guest)
			}
		}
		asJSON(a, listOf(removed))
		return nil
	})
}

func newMountLsCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls [NAME]",
		Short:   "List the live folders",
		Example: "  sandbox mount ls --json | jq -r '.[].host'",
	}
	return a.onNamed(a.jsonFlag(cmd), func(ctx context.Context, s *sandbox.Sandbox) error {
		status, err := s.Status(ctx)
		mounts := status.Mounts
		switch {
		case err != nil:
			return err
		case asJSON(a, mounts):
			return nil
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
	})
}

func accessCell(m control.MountStatus) ui.Cell {
	if m.Problem != "" {
		return ui.Cell{Text: "not mounted: " + m.Problem, Tone: ui.Bad}
	}
	return ui.Cell{Text: accessWords[m.Access]}
}

// mountRows are the part of `status` that is about live folders.
func mountRows(mounts []control.MountStatus) (rows [][]ui.Cell) {
	for _, m := range mounts {
		cell := accessCell(m)
		cell.Text = m.Host + " at " + m.Guest + " (" + cell.Text + ")"
		rows = append(rows, []ui.Cell{{Text: "mount", Tone: ui.Quiet}, cell})
	}
	return rows
}
