package boot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/harness"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/wire"
)

// maxReadOnly, with an image of the most layers, stays within Firecracker's 17 devices.
const maxReadOnly = 8

// harnessSource begins the Source of a harness's disk, and is followed by its name.
const harnessSource = "agent "

// pythonSource does the same for the disk with a harness's Python.
const pythonSource = "Python for "

var dockerDisk = spec.ReadOnlyDisk{Source: "Docker", Guest: wire.DockerDir}

// HasDocker reports whether Docker's disk is among drives.
func HasDocker(drives state.Drives) bool {
	return slices.ContainsFunc(drives.ReadOnly, func(disk state.PinnedDisk) bool { return disk.ReadOnlyDisk == dockerDisk })
}

// isOfSetting reports whether a row of spec.Table accounts for a disk.
func isOfSetting(disk spec.ReadOnlyDisk) bool {
	return disk == dockerDisk || strings.HasPrefix(disk.Source, harnessSource) || strings.HasPrefix(disk.Source, pythonSource)
}

// wantedDisk is a read-only disk, and the way to its content.
type wantedDisk struct {
	spec.ReadOnlyDisk
	// recipe comes from images.Library.ReadOnlyDisk. It is asked for at every
	// start, so it must be quick. If its source is gone, it fails with fs.ErrNotExist.
	recipe func(context.Context, *images.Library) (store.Recipe, error)
}

// wantedDisks lists the read-only disks that r is to have. Whatever is added here
// is packed once, shared, swapped at a start, and kept with saved RAM.
func (h Host) wantedDisks(r state.Record) (wanted []wantedDisk) {
	for _, disk := range r.ReadOnlyDisks() {
		wanted = append(wanted, wantedDisk{disk, func(ctx context.Context, library *images.Library) (store.Recipe, error) {
			if err := h.checkFolder(disk.Source); err != nil {
				return store.Recipe{}, err
			}
			return library.Folder(ctx, disk.Source)
		}})
	}
	for _, t := range r.Toolchains {
		if t.IsFromHost() {
			disk := spec.ReadOnlyDisk{Source: "toolchain " + t.String(), Guest: t.GuestDir()}
			wanted = append(wanted, wantedDisk{disk, func(_ context.Context, library *images.Library) (store.Recipe, error) {
				return t.Disk(h.Env, r.Project, library)
			}})
		}
	}
	if r.Settings.HasDocker() {
		wanted = append(wanted, wantedDisk{dockerDisk, func(_ context.Context, library *images.Library) (store.Recipe, error) {
			return library.Docker(), nil
		}})
	}
	if name := r.Settings.Agent; r.HasHarness() {
		preset, err := harness.Load(h.Env, name)
		disk := spec.ReadOnlyDisk{Source: harnessSource + name, Guest: harness.Preset{Name: name}.Dir()}
		wanted = append(wanted, wantedDisk{disk, func(ctx context.Context, library *images.Library) (store.Recipe, error) {
			if err != nil {
				return store.Recipe{}, err
			}
			return preset.Disk(ctx, h.Env, library)
		}})
		if preset.Python != nil {
			disk := spec.ReadOnlyDisk{Source: pythonSource + name, Guest: preset.PythonDir()}
			wanted = append(wanted, wantedDisk{disk, func(_ context.Context, library *images.Library) (store.Recipe, error) {
				return preset.PythonDisk(h.Env, library)
			}})
		}
	}
	return wanted
}

// checkFolder keeps the secrets and the other sandboxes out of a guest, and a disk out of itself.
func (h Host) checkFolder(dir string) error {
	actual, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	// The path had no link when it was given, and a guest's work can bring one.
	if actual != dir {
		return fmt.Errorf("it has become a link to %s", actual)
	}
	home, _ := filepath.EvalSymlinks(string(h.Home))
	cache, _ := filepath.EvalSymlinks(h.Cache.Dir)
	if home != "" && spec.Overlap(dir, home) || cache != "" && spec.Within(cache, dir) {
		return errors.New("it holds sandbox's own files")
	}
	return nil
}

// pinReadOnly packs and pins those of r's disks that old lacks, or has an older version of.
func (h Host) pinReadOnly(ctx context.Context, d state.Dir, library *images.Library, old []state.PinnedDisk, r state.Record) (disks []state.PinnedDisk, err error) {
	wanted := h.wantedDisks(r)
	if len(wanted) > maxReadOnly {
		return nil, hint.With(fmt.Errorf("a sandbox cannot have %d read-only disks", len(wanted)), "put folders together, to make at most %d", maxReadOnly)
	}
	for _, want := range wanted {
		if at := slices.IndexFunc(disks, func(other state.PinnedDisk) bool { return spec.Overlap(other.Guest, want.Guest) }); at >= 0 {
			return nil, hint.With(fmt.Errorf("the read-only disks at %s and %s overlap", disks[at].Guest, want.Guest), "give each a place of its own")
		}
		pin, err := h.pinDisk(ctx, d, library, want, old)
		if err != nil {
			return nil, hint.With(fmt.Errorf("read-only disk %s: %w", want.Source, err), "%s", cmp.Or(hint.Of(err), "give --ro-disk another folder, or none"))
		}
		disks = append(disks, state.PinnedDisk{ReadOnlyDisk: want.ReadOnlyDisk, Pin: pin})
	}
	return disks, nil
}

func (h Host) pinDisk(ctx context.Context, d state.Dir, library *images.Library, want wantedDisk, old []state.PinnedDisk) (string, error) {
	at := slices.IndexFunc(old, func(disk state.PinnedDisk) bool { return disk.Source == want.Source })
	recipe, err := want.recipe(ctx, library)
	outOfReach := errors.Is(err, fs.ErrNotExist)
	if err == nil {
		if at >= 0 && h.isCurrent(d, old[at], recipe) {
			return old[at].Pin, nil
		}
		var a store.Artifact
		if a, err = h.Cache.Ensure(ctx, recipe); err == nil {
			return d.PinDrive(a)
		}
		outOfReach = ctx.Err() == nil
	}
	if at < 0 || !outOfReach {
		return "", err
	}
	h.Report.Warnf("%s stays as it was packed last: %v", want.Guest, err)
	return old[at].Pin, nil
}

func (h Host) isCurrent(d state.Dir, disk state.PinnedDisk, recipe store.Recipe) bool {
	pinned, err := store.Load(d.Pin(disk.Pin))
	if err != nil || pinned.Recipe != recipe.Revision {
		return false
	}
	// An update replaces what comes from Debian under the same revision.
	cached, err := h.Cache.Current(recipe.Name)
	return err != nil || cached.Recipe != recipe.Revision || cached.Source == pinned.Source
}

// AgentOf returns the harness whose disk is among drives, or "".
func AgentOf(drives state.Drives) string {
	for _, disk := range drives.ReadOnly {
		if name, ok := strings.CutPrefix(disk.Source, harnessSource); ok {
			return name
		}
	}
	return ""
}

// ReadOnlyChanges says how the folders that a sandbox has as disks differ from what
// want asks for. With content, a disk whose source has changed counts too.
func (h Host) ReadOnlyChanges(ctx context.Context, d state.Dir, have []state.PinnedDisk, want state.Record, content bool) (changes []string) {
	all := h.wantedDisks(want)
	for _, wanted := range all {
		at := slices.IndexFunc(have, func(disk state.PinnedDisk) bool { return disk.ReadOnlyDisk == wanted.ReadOnlyDisk })
		if at < 0 && !isOfSetting(wanted.ReadOnlyDisk) {
			changes = append(changes, fmt.Sprint("no read-only disk ", wanted))
		} else if at >= 0 && content {
			if recipe, err := wanted.recipe(ctx, h.library(want.VMM)); err == nil && !h.isCurrent(d, have[at], recipe) {
				changes = append(changes, "an older "+wanted.Guest)
			}
		}
	}
	for _, disk := range have {
		isWanted := slices.ContainsFunc(all, func(wanted wantedDisk) bool { return wanted.ReadOnlyDisk == disk.ReadOnlyDisk })
		if !isWanted && !isOfSetting(disk.ReadOnlyDisk) {
			changes = append(changes, fmt.Sprint("the read-only disk ", disk))
		}
	}
	return changes
}
