package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
)

func newSuspendCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "suspend [NAME]",
		Short:   "Save a sandbox with its processes, and free its memory",
		GroupID: groupState,
		Long: `Save a sandbox with its processes, and free its memory. Any command that needs
the sandbox resumes it. Commands that are attached to it now are ended; those
that run in the background carry on.`,
		Example: "  sandbox suspend",
		Args:    between(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			m, target, err := a.target(args)
			if err != nil {
				return err
			}
			switch was, err := m.Suspend(cmd.Context(), target.Name); {
			case err != nil:
				return err
			case was == sandbox.Running:
				a.ui.Notef("%s is suspended.", target.Name)
			default:
				a.ui.Notef("%s is already %s.", target.Name, was)
			}
			return nil
		},
	}
	a.nameFlag(cmd, 1)
	return cmd
}

func newForkCmd(a *app) *cobra.Command {
	var opts upOptions
	cmd := &cobra.Command{
		Use:     "fork SOURCE NEW...",
		Short:   "Make running copies of a sandbox",
		GroupID: groupState,
		Long: `Make running copies of a sandbox, with its files and its background processes.
The copies share the memory that they do not change, and outlive the source.`,
		Example: "  sandbox fork api try-a try-b",
		Args:    between(2, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			m, _, err := a.targets(args)
			if err != nil {
				return err
			}
			if len(slices.Compact(slices.Sorted(slices.Values(args)))) < len(args) {
				return usagef("the names must all differ")
			}
			up, err := opts.resolve(a)
			if err == nil {
				err = m.Fork(cmd.Context(), args[0], args[1:], up)
			}
			if err != nil {
				return err
			}
			for _, name := range args[1:] {
				a.ui.Notef("%s is up (forked from %s).", name, args[0])
			}
			return nil
		},
		ValidArgsFunction: oneOf(a.sandboxCandidates),
	}
	trustFlag(cmd, &opts.trust)
	return cmd
}

func newSnapshotCmd(a *app) *cobra.Command {
	var opts upOptions
	save := a.tagCommand("save", "Checkpoint a sandbox's disk and processes; its commands run on",
		func(cmd *cobra.Command, m *sandbox.Manager, name, tag string) error {
			err := m.SaveSnapshot(cmd.Context(), name, tag)
			if err == nil {
				a.ui.Notef("Saved %s as %s.", name, tag)
			}
			return err
		})
	save.ValidArgsFunction = cobra.NoFileCompletions
	restore := a.tagCommand("restore", "Go back to a snapshot, and discard all that has happened since",
		func(cmd *cobra.Command, m *sandbox.Manager, name, tag string) error {
			up, err := opts.resolve(a)
			if err == nil {
				err = m.RestoreSnapshot(cmd.Context(), name, tag, up)
			}
			if err == nil {
				a.ui.Notef("%s is back at %s; its later files and processes are gone. `sandbox undo %[1]s` brings the files back.", name, tag)
			}
			return err
		})
	trustFlag(restore, &opts.trust)
	noSaveFlag(restore, &opts.leave.NoSave)
	remove := a.tagCommand("rm", "Delete a snapshot", func(cmd *cobra.Command, m *sandbox.Manager, name, tag string) error {
		removal, err := m.RemoveSnapshot(cmd.Context(), name, tag)
		if err == nil {
			a.reportRemoval(removal)
		}
		return err
	})
	cmd := group("snapshot", "Checkpoint a sandbox, and go back", save, restore, newSnapshotLsCmd(a), remove)
	cmd.GroupID = groupState
	cmd.Example = "  sandbox snapshot save before-upgrade\n  sandbox snapshot restore before-upgrade"
	return cmd
}

// tagCommand returns a command that acts on one snapshot.
func (a *app) tagCommand(verb, short string, act func(cmd *cobra.Command, m *sandbox.Manager, name, tag string) error) *cobra.Command {
	cmd := &cobra.Command{
		Use:     verb + " TAG",
		Short:   short,
		Example: "  sandbox snapshot " + verb + " before-upgrade",
		Args:    between(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := sandbox.CheckTag(args[0]); err != nil {
				return usageError{err}
			}
			m, target, err := a.target(nil)
			if err != nil {
				return err
			}
			return act(cmd, m, target.Name, args[0])
		},
	}
	a.nameFlag(cmd, 0)
	cmd.ValidArgsFunction = oneOf(a.snapshotCandidates)
	return cmd
}

func (a *app) snapshots(name []string) ([]sandbox.Snapshot, error) {
	m, target, err := a.target(name)
	if err != nil {
		return nil, err
	}
	return m.Snapshots(target.Name)
}

func newSnapshotLsCmd(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "ls [NAME]",
		Short:   "List a sandbox's snapshots",
		Example: "  sandbox snapshot ls api",
		Args:    between(0, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			snapshots, err := a.snapshots(args)
			switch {
			case err != nil:
				return err
			case asJSON:
				return ui.JSON(a.ui, snapshots)
			case len(snapshots) == 0:
				a.ui.Notef("No snapshots yet. `sandbox snapshot save TAG` makes one.")
				return nil
			}
			holds := map[bool]string{true: "disk and processes", false: "disk"}
			var rows [][]ui.Cell
			for _, s := range snapshots {
				rows = append(rows, ui.Row(s.Tag, ui.Ago(s.Created), ui.Bytes(s.DiskUsed), holds[s.Processes]))
			}
			a.ui.Table([]string{"TAG", "CREATED", "SIZE", "HOLDS"}, rows)
			return nil
		},
	}
	a.nameFlag(cmd, 1)
	jsonFlag(cmd, &asJSON)
	return cmd
}
