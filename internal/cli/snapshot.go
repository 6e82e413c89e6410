package cli

import (
	"context"
	"fmt"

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
	}
	return a.onNamed(a.jsonFlag(cmd), func(ctx context.Context, s *sandbox.Sandbox) error {
		was, err := s.Suspend(ctx)
		switch {
		case err != nil:
			return err
		case was.IsDown():
			a.ui.Notef("%s is already %s.", s.Name(), was)
		default:
			a.ui.Notef("%s is suspended.", s.Name())
		}
		asJSON(a, downInfo{s.Name(), !was.IsDown()})
		return nil
	})
}

func newForkCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "fork SOURCE NEW...",
		Short:   "Make running copies of a sandbox",
		GroupID: groupState,
		Long: `Make running copies of a sandbox, with its files and its background processes.
The copies share the memory that they do not change, and outlive the source.`,
		Example: "  sandbox fork api try-a try-b",
		Args:    between(2, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := a.find(args[:1])
			if err == nil {
				err = s.Fork(cmd.Context(), args[1:])
			}
			if err != nil {
				return err
			}
			var forks []sandboxInfo
			for _, name := range args[1:] {
				forks = append(forks, sandboxInfo{name})
				a.ui.Notef("%s is up (forked from %s).", name, s.Name())
			}
			asJSON(a, forks)
			return nil
		},
		ValidArgsFunction: oneOf(a.sandboxCandidates),
	}
	a.trustFlag(cmd)
	return a.jsonFlag(cmd)
}

func newSnapshotCmd(a *app) *cobra.Command {
	var opts sandbox.StopOptions
	save := a.tagCommand("save", "Checkpoint a sandbox's disk and processes; its commands run on",
		func(ctx context.Context, s *sandbox.Sandbox, tag string) (string, error) {
			return fmt.Sprintf("Saved %s as %s.", s.Name(), tag), s.SaveSnapshot(ctx, tag)
		})
	save.ValidArgsFunction = cobra.NoFileCompletions
	restore := a.tagCommand("restore", "Go back to a snapshot, and discard all that has happened since",
		func(ctx context.Context, s *sandbox.Sandbox, tag string) (string, error) {
			const done = "%s is back at %s; its later files and processes are gone. `sandbox undo %[1]s` brings the files back."
			return fmt.Sprintf(done, s.Name(), tag), s.RestoreSnapshot(ctx, tag, opts)
		})
	a.trustFlag(restore)
	noSaveFlag(restore, &opts.NoSave)
	remove := a.tagCommand("rm", "Delete a snapshot", func(ctx context.Context, s *sandbox.Sandbox, tag string) (string, error) {
		removal, err := s.RemoveSnapshot(ctx, tag)
		return describeRemoval(removal), err
	})
	cmd := group("snapshot", "Checkpoint a sandbox, and go back", save, restore, newSnapshotLsCmd(a), remove)
	cmd.GroupID = groupState
	cmd.Example = "  sandbox snapshot save before-upgrade\n  sandbox snapshot restore before-upgrade"
	return cmd
}

// tagCommand returns a command that acts on one snapshot. act returns what to say if it succeeds.
func (a *app) tagCommand(verb, short string, act func(ctx context.Context, s *sandbox.Sandbox, tag string) (string, error)) *cobra.Command {
	cmd := &cobra.Command{
		Use:               verb + " TAG",
		Short:             short,
		Example:           "  sandbox snapshot " + verb + " before-upgrade",
		Args:              between(1, 1),
		ValidArgsFunction: oneOf(a.snapshotCandidates),
	}
	return a.onSandbox(a.jsonFlag(cmd), func(ctx context.Context, s *sandbox.Sandbox, args []string) error {
		done, err := act(ctx, s, args[0])
		if err == nil {
			asJSON(a, tagInfo{s.Name(), args[0]})
			a.ui.Notef("%s", done)
		}
		return err
	})
}

type tagInfo struct {
	Sandbox string `json:"sandbox"`
	Tag     string `json:"tag"`
}

func newSnapshotLsCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls [NAME]",
		Short:   "List a sandbox's snapshots",
		Example: "  sandbox snapshot ls api",
	}
	return a.onNamed(a.jsonFlag(cmd), func(_ context.Context, s *sandbox.Sandbox) error {
		snapshots, err := s.Snapshots()
		switch {
		case err != nil:
			return err
		case asJSON(a, snapshots):
			return nil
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
	})
}
