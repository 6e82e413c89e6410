package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/ui"
)

func newImageCmd(a *app) *cobra.Command {
	cmd := group("image", "Pull, build, share and remove what sandboxes boot from",
		newImagePullCmd(a), newImageBuildCmd(a), newImagePushCmd(a), newImageLsCmd(a), newImageRmCmd(a))
	cmd.GroupID, cmd.Example = groupManage, "  sandbox image pull\n  sandbox image ls"
	return cmd
}

func newImagePullCmd(a *app) *cobra.Command {
	var flags upFlags
	var update bool
	cmd := &cobra.Command{
		Use:   "pull [PROFILE|REF]",
		Short: "Get all that a sandbox needs to start offline",
		Long: `Get all that a sandbox needs to start offline. The first "up" does this too.

After --update, new sandboxes get the new system, and all get the new kernel at
their next start.

REF is as for --image. If "sandbox image push" made it, and the cache has no
kernel yet, its kernel becomes that of all your sandboxes.`,
		Example:           "  sandbox image pull\n  sandbox image pull desktop\n  sandbox image pull --update\n  sandbox image pull ubuntu:24.04",
		Args:              between(0, 1),
		ValidArgsFunction: onlyFirst(orImageFile(anyOf(a.baseCandidates))),
	}
	cmd.Flags().BoolVar(&update, "update", false, "also replace what is damaged or has a newer version")
	flags.addSettings(a, cmd, named("driver"))
	return a.withManager(a.jsonFlag(cmd), func(ctx context.Context, m *sandbox.Manager, args []string) error {
		if flags.Settings = map[string][]string{"image": args}; len(args) > 0 && slices.Contains(spec.Lookup("profile").Choices, args[0]) {
			flags.Settings = map[string][]string{"profile": args}
		}
		opts, err := flags.parse(a)
		if err != nil {
			return err
		}
		return a.reportReady(m.Pull(ctx, opts.Flags, update))
	})
}

func (a *app) reportReady(artifacts []store.Artifact, err error) error {
	if err != nil {
		return err
	}
	var infos []imageInfo
	for _, artifact := range artifacts {
		infos = append(infos, describeImage(artifact.Name, artifact))
		a.ui.Notef("Ready: %s", artifact.Description)
	}
	asJSON(a, infos)
	return nil
}

func describeImage(name string, a store.Artifact) imageInfo {
	return imageInfo{name, a.Digest, a.Description, a.Size(), a.Created}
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
	names, err := m.Cache.Names()
	infos := make([]imageInfo, len(names))
	for i, name := range names {
		artifact, err := m.Cache.Current(name)
		if err != nil {
			artifact.Description = "unreadable: see `sandbox doctor`"
		}
		infos[i] = describeImage(name, artifact)
	}
	return infos, err
}

func newImageLsCmd(a *app) *cobra.Command {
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
			case asJSON(a, infos):
				return nil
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
	return a.jsonFlag(cmd)
}

func newImageRmCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "rm NAME|REF...",
		Short:             "Remove images from the cache; their sandboxes go on working",
		Example:           "  sandbox image rm qemu",
		Args:              between(1, -1),
		ValidArgsFunction: anyOf(a.artifactCandidates),
	}
	return a.withManager(a.jsonFlag(cmd), func(ctx context.Context, m *sandbox.Manager, names []string) error {
		var removals []store.Removal
		for _, name := range names {
			removal, err := m.RemoveImage(ctx, name)
			if err != nil {
				return err
			}
			removals = append(removals, removal)
			asJSON(a, removals)
			a.ui.Notef("%s", describeRemoval(removal))
		}
		return nil
	})
}

func newPruneCmd(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "prune",
		Short:   "Free the space of downloads, old images and leftovers",
		Long:    "Free the space of downloads, replaced images, templates and read-only disks that\nnothing uses, and all that is kept for \"sandbox undo\". Sandboxes and current\nimages stay.",
		GroupID: groupManage,
		Example: "  sandbox prune",
		Args:    between(0, 0),
	}
	return a.withManager(a.jsonFlag(cmd), func(ctx context.Context, m *sandbox.Manager, _ []string) error {
		removals, err := m.Prune(ctx)
		if err == nil && asJSON(a, removals) {
			return nil
		}
		for _, removal := range removals {
			a.ui.Notef("%s", describeRemoval(removal))
		}
		if len(removals) == 0 && err == nil {
			a.ui.Notef("Nothing to prune.")
		}
		return err
	})
}

func describeRemoval(r store.Removal) string {
	return fmt.Sprintf("Removed %s, which freed %s.", r.What, ui.Bytes(r.Freed))
}
