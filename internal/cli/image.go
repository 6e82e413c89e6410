package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
)

func newImageCmd(a *app) *cobra.Command {
	cmd := group("image", "Pull, build, share and remove what sandboxes boot from",
		newImagePullCmd(a), newImageBuildCmd(a), newImagePushCmd(a), newImageLsCmd(a), newImageRmCmd(a))
	cmd.GroupID, cmd.Example = groupManage, "  sandbox image pull\n  sandbox image ls"
	return cmd
}

func newImagePullCmd(a *app) *cobra.Command {
	var flags sandbox.Settings
	var update bool
	cmd := &cobra.Command{
		Use:   "pull [PROFILE|REF]",
		Short: "Get all that a sandbox needs to start offline",
		Long: `Get all that a sandbox needs to start offline. The first "up" does this too.

After --update, new sandboxes get the new system, and all get the new kernel at
their next start.

REF is as for --image. If "sandbox image push" made it, and the cache has no
kernel yet, its kernel becomes that of all your sandboxes.`,
		Example: "  sandbox image pull\n  sandbox image pull desktop\n  sandbox image pull --update\n  sandbox image pull ubuntu:24.04",
		Args:    between(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && slices.Contains(sandbox.Profiles, args[0]) {
				flags.Profile = args[0]
			} else if len(args) > 0 {
				flags.Image = absoluteRef(args[0])
			}
			if err := flags.Check(); err != nil {
				return usageError{err}
			}
			m, err := a.manager()
			if err != nil {
				return err
			}
			pulled, err := m.Pull(cmd.Context(), flags, update)
			for _, artifact := range pulled {
				a.ui.Notef("Ready: %s", artifact.Description)
			}
			return err
		},
	}
	cmd.ValidArgsFunction = onlyFirst(orImageFile(anyOf(a.baseCandidates)))
	cmd.Flags().BoolVar(&update, "update", false, "also replace what is damaged or has a newer version")
	choiceFlag(cmd, &flags.Driver, "driver", "the VMM", sandbox.Drivers)
	return cmd
}

// imageInfo is an artifact as scripts see it.
type imageInfo struct {
	Name        string    `json:"name"`
	Digest      string    `json:"digest"`
	Description string    `json:"description"`
	Size        int64     `json:"size_bytes"`
	Created     time.Time `json:"created,omitzero"`
}

func (a *app) images() ([]imageInfo, error) {
	m, err := a.manager()
	if err != nil {
		return nil, err
	}
	names, err := m.Store.Names()
	infos := make([]imageInfo, len(names))
	for i, name := range names {
		artifact, err := m.Store.Current(name)
		if err != nil {
			artifact.Description = "unreadable: see `sandbox doctor`"
		}
		infos[i] = imageInfo{name, artifact.Digest, artifact.Description, artifact.Size(), artifact.Created}
	}
	return infos, err
}

func newImageLsCmd(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "ls",
		Short:   "List what is in the cache",
		Example: "  sandbox image ls",
		Args:    between(0, 0),
		RunE: func(*cobra.Command, []string) error {
			infos, err := a.images()
			switch {
			case err != nil:
				return err
			case asJSON:
				return ui.JSON(a.ui, infos)
			case len(infos) == 0:
				a.ui.Notef("Nothing pulled yet. `sandbox image pull` gets it ahead of time.")
				return nil
			}
			var rows [][]ui.Cell
			for _, i := range infos {
				rows = append(rows, ui.Row(i.Name, fmt.Sprintf("%.12s", i.Digest), ui.Bytes(i.Size), i.Description))
			}
			a.ui.Table([]string{"NAME", "DIGEST", "SIZE", "DESCRIPTION"}, rows)
			return nil
		},
	}
	jsonFlag(cmd, &asJSON)
	return cmd
}

func newImageRmCmd(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "rm NAME|REF...",
		Short:   "Remove images from the cache; their sandboxes go on working",
		Example: "  sandbox image rm qemu",
		Args:    between(1, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			m, err := a.manager()
			if err != nil {
				return err
			}
			for _, name := range args {
				removal, err := m.Store.Remove(cmd.Context(), name)
				if errors.Is(err, fs.ErrNotExist) {
					removal, err = m.Store.Remove(cmd.Context(), images.Spec{Base: absoluteRef(name)}.Name())
				}
				if errors.Is(err, fs.ErrNotExist) {
					return hint.With(fmt.Errorf("the cache has no image named %q", name), "see `sandbox image ls`")
				}
				if err != nil {
					return err
				}
				a.reportRemoval(removal)
			}
			return nil
		},
		ValidArgsFunction: anyOf(a.artifactCandidates),
	}
}

func newPruneCmd(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "prune",
		Short:   "Free the space of downloads, old images and leftovers",
		Long:    "Free the space of downloads, replaced images, templates and read-only disks that\nnothing uses, and all that is kept for \"sandbox undo\". Sandboxes and current\nimages stay.",
		GroupID: groupManage,
		Example: "  sandbox prune",
		Args:    between(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			m, err := a.manager()
			if err != nil {
				return err
			}
			removals, err := m.Prune(cmd.Context())
			if asJSON && err == nil {
				return ui.JSON(a.ui, removals)
			}
			for _, removal := range removals {
				a.reportRemoval(removal)
			}
			if len(removals) == 0 && err == nil {
				a.ui.Notef("Nothing to prune.")
			}
			return err
		},
	}
	jsonFlag(cmd, &asJSON)
	return cmd
}

func (a *app) reportRemoval(r store.Removal) {
	a.ui.Notef("Removed %s, which freed %s.", r.What, ui.Bytes(r.Freed))
}
