package cli

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandbox/sandbox/internal/images/oci"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/ui"
)

// addImageTo adds the flags that say which image is meant.
func (o *upOptions) addImageTo(a *app, cmd *cobra.Command) {
	choiceFlag(cmd, &o.flags.Profile, "profile", "the system", sandbox.Profiles)
	a.imageFlag(cmd, &o.flags)
	trustFlag(cmd, &o.trust)
}

func (a *app) imageFlag(cmd *cobra.Command, flags *sandbox.Settings) {
	cmd.Flags().Func("image", "boot the container image `REF`, or an OCI layout or archive at ./PATH[:TAG]", func(text string) error {
		if flags.Image = absoluteRef(text); text == "" {
			return errors.New("it names no image")
		}
		return nil
	})
	completeFlags(cmd, orImageFile(anyOf(a.containerCandidates)), "image")
}

// absoluteRef makes a path mean the same from any directory, since it is remembered.
func absoluteRef(text string) string {
	return string(oci.Ref(text).Resolve(func(path string) string {
		if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
			return filepath.Join(home, path[1:]) // a shell leaves --image=~/x alone
		}
		if abs, err := filepath.Abs(path); err == nil {
			return abs
		}
		return path
	}))
}

func readOnlyFlag(cmd *cobra.Command, disks *[]spec.ReadOnlyDisk) {
	cmd.Flags().Func("ro-disk", "pack a folder, as `DIR:GUEST`, on a disk that the guest cannot change; repeat it for more, or give \"none\"", func(text string) error {
		if text == "none" {
			*disks = []spec.ReadOnlyDisk{}
			return nil
		}
		disk, err := sandbox.ParseReadOnlyDisk(text)
		*disks = append(*disks, disk)
		return err
	})
	completeFlags(cmd, completeFolders, "ro-disk")
}

func readOnlyRows(disks []spec.ReadOnlyDisk) (rows [][]ui.Cell) {
	for _, disk := range disks {
		rows = append(rows, []ui.Cell{{Text: "ro-disk", Tone: ui.Quiet}, {Text: disk.String()}})
	}
	return rows
}
