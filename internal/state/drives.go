package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/undo"
)

const drivesVersion = 1

// Drives are the read-only drives of a checkpoint. Its disk holds changes to exactly
// that image, and its RAM has exactly those disks mounted, so they are copied together.
type Drives struct {
	Version  int          `json:"version"`
	Image    images.Spec  `json:"image"`
	ImagePin string       `json:"image_pin"`
	Resets   int          `json:"resets,omitempty"`
	ReadOnly []PinnedDisk `json:"read_only,omitempty"`
	// Kept are the earlier systems that the disk still has. Resets goes back when
	// a reset is undone, so Highest remembers how far it has been.
	Kept    []KeptSystem `json:"kept,omitempty"`
	Highest int          `json:"highest,omitempty"`
}

// PinnedDisk is a read-only disk, and the directory of the sandbox that holds it.
type PinnedDisk struct {
	spec.ReadOnlyDisk
	Pin string `json:"pin"`
}

// KeptSystem is a system that a reset has replaced. Its files stay on the disk,
// out of the guest's sight, for as long as its undo entry lasts.
type KeptSystem struct {
	// Entry is the name of that entry's folder.
	Entry string `json:"entry"`
	// These are what Drives had.
	Resets   int         `json:"resets"`
	Image    images.Spec `json:"image"`
	ImagePin string      `json:"image_pin"`
	// Flags has only those that choose a system.
	Flags spec.Settings `json:"flags"`
}

// SystemSwap has a start replace the sandbox's system.
type SystemSwap struct {
	// KeepAs has the Entry and the Flags of the system that goes.
	KeepAs KeptSystem
	// BackTo is the system that comes, or nil for a fresh one.
	BackTo *KeptSystem
}

// Drives returns the drives of c. The usual ones need no file, which spares most starts a write.
func (c Checkpoint) Drives() (Drives, error) {
	v, err := durable.ReadJSON[Drives](c.drivesFile(), drivesVersion)
	if errors.Is(err, fs.ErrNotExist) {
		return Drives{Version: drivesVersion, Image: images.Spec{Base: spec.Headless}, ImagePin: FirstImagePin}, nil
	}
	return v, err
}

// SetDrives is for a checkpoint without RAM that no VM is using.
func (c Checkpoint) SetDrives(v Drives) error {
	if old, err := c.Drives(); err != nil || reflect.DeepEqual(old, v) {
		return err
	}
	return durable.WriteJSON(c.drivesFile(), v)
}

// Swapped returns v with its system among the kept ones. A fresh system gets a
// number that the disk has never had; the caller gives it an image.
func (v Drives) Swapped(swap SystemSwap) Drives {
	old := swap.KeepAs
	old.Resets, old.Image, old.ImagePin = v.Resets, v.Image, v.ImagePin
	v.Kept, v.Highest = append(v.Kept, old), max(v.Highest, v.Resets)
	if to := swap.BackTo; to != nil {
		v.Kept = slices.DeleteFunc(v.Kept, func(kept KeptSystem) bool { return kept.Entry == to.Entry })
		v.Resets, v.Image, v.ImagePin = to.Resets, to.Image, to.ImagePin
	} else {
		v.Resets = v.Highest + 1
	}
	return v
}

// KeptSystem returns the system that the live disk keeps for an undo entry.
func (d Dir) KeptSystem(e undo.Entry) (KeptSystem, bool) {
	v, _ := d.Live().Drives()
	if at := slices.IndexFunc(v.Kept, func(kept KeptSystem) bool { return kept.Entry == e.Name() }); at >= 0 {
		return v.Kept[at], true
	}
	return KeptSystem{}, false
}

// Image returns the directory of the image that the sandbox has now.
func (d Dir) Image() string {
	v, _ := d.Live().Drives()
	return d.Pin(v.ImagePin)
}

// ImageDescription describes that image.
func (d Dir) ImageDescription() string {
	image, _ := store.Load(d.Image())
	return image.Description
}

// pins returns the directories of a sandbox that v needs.
func (v Drives) pins() []string {
	pins := []string{v.ImagePin}
	for _, disk := range v.ReadOnly {
		pins = append(pins, disk.Pin)
	}
	for _, kept := range v.Kept {
		pins = append(pins, kept.ImagePin)
	}
	return pins
}

// PinDrive links a into d, beside whatever a running VM or a snapshot still uses, and returns the pin's name.
func (d Dir) PinDrive(a store.Artifact) (string, error) {
	pin := fmt.Sprintf("%s%.12s", DrivePinPrefix, a.Digest)
	if _, err := store.Load(d.Pin(pin)); err == nil {
		return pin, nil
	}
	if _, err := a.Pin(d.Pin(pin), d.Home().Copies()); err != nil {
		return "", err
	}
	return pin, errors.Join(durable.Sync(d.Pin(pin)), durable.Sync(string(d)))
}

// CopyLivePins links into to the drives that the live state of from needs.
func (h Home) CopyLivePins(from, to Dir) error {
	v, _ := from.Live().Drives() // a restore is how a damaged state is put right
	return h.copyPins(from, to, v.pins())
}

func (h Home) copyPins(from, to Dir, pins []string) error {
	for _, pin := range pins {
		if _, err := store.Load(to.Pin(pin)); err == nil {
			continue
		}
		if pinned, err := store.Load(from.Pin(pin)); err == nil {
			if _, err := pinned.Pin(to.Pin(pin), h.Copies()); err != nil {
				return err
			}
		}
	}
	return nil
}

// FillFromDraft makes d a copy of source's draft, with all of source's pins and its gateway's CA.
// The last to need the draft takes it instead.
func (d Dir) FillFromDraft(source Dir, isLast bool) error {
	names, err := fs.Glob(os.DirFS(string(source)), "*")
	_ = os.Link(source.Authority(), d.Authority()) // without it, the gateway makes a new one
	if err = errors.Join(err, d.Home().copyPins(source, d, names)); err != nil {
		return err
	}
	if isLast {
		return os.Rename(string(source.Draft()), string(d.Live()))
	}
	return d.Live().Copy(source.Draft())
}

// UnpinUnused deletes the pinned drives that no checkpoint has. The caller has the name lock.
func (d Dir) UnpinUnused() {
	checkpoints := []Checkpoint{d.Live()}
	snapshots, err := os.ReadDir(d.snapshots())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return
	}
	for _, entry := range snapshots {
		c, _ := d.Snapshot(entry.Name())
		checkpoints = append(checkpoints, c)
	}
	var used []string
	for _, c := range checkpoints {
		v, err := c.Drives()
		if err != nil {
			return
		}
		used = append(used, v.pins()...)
	}
	entries, _ := os.ReadDir(string(d))
	for _, entry := range entries {
		if name := entry.Name(); !slices.Contains(used, name) && (name == FirstImagePin || strings.HasPrefix(name, DrivePinPrefix)) {
			_ = os.RemoveAll(d.Pin(name))
		}
	}
}
