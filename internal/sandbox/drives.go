package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	drivesName    = "drives.json"
	drivesVersion = 1
	// The directories of a sandbox that hold its read-only drives.
	firstImagePin = "image"
	pinPrefix     = "drive-"
)

// drives are the read-only drives of a checkpoint. Its disk holds changes to just
// that image, and its RAM has just those disks mounted, so they travel together.
type drives struct {
	Version  int          `json:"version"`
	Image    images.Spec  `json:"image"`
	ImagePin string       `json:"image_pin"`
	Resets   int          `json:"resets,omitempty"`
	ReadOnly []pinnedDisk `json:"read_only,omitempty"`
	// Kept are the earlier systems that the disk still has. Resets goes back when
	// a reset is undone, so Highest remembers how far it has been.
	Kept    []keptSystem `json:"kept,omitempty"`
	Highest int          `json:"highest,omitempty"`
}

type pinnedDisk struct {
	spec.ReadOnlyDisk
	Pin string `json:"pin"`
}

// usualDrives need no file, which spares most starts a write.
func usualDrives() drives {
	return drives{Version: drivesVersion, Image: images.Spec{Base: images.Headless}, ImagePin: firstImagePin}
}

func (c checkpoint) drivesFile() string { return filepath.Join(string(c), drivesName) }

func (c checkpoint) drives() (drives, error) {
	v, err := durable.ReadJSON[drives](c.drivesFile(), drivesVersion)
	if errors.Is(err, fs.ErrNotExist) {
		return usualDrives(), nil
	}
	return v, err
}

// setDrives is for a checkpoint without RAM that no VM is using.
func (c checkpoint) setDrives(v drives) error {
	if old, err := c.drives(); err != nil || reflect.DeepEqual(old, v) {
		return err
	}
	return durable.WriteJSON(c.drivesFile(), v)
}

// copyDrives can link the file, since it is only ever replaced.
func (c checkpoint) copyDrives(from checkpoint) error {
	if err := os.Link(from.drivesFile(), c.drivesFile()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// image returns the directory of the image that the sandbox has now.
func (d dir) image() string {
	v, _ := d.live().drives()
	return d.file(v.ImagePin)
}

// files returns those behind the drives of the sandbox in d, in order.
func (v drives) files(d dir) []string {
	files := images.Layers(d.file(v.ImagePin))
	for _, disk := range v.ReadOnly {
		files = append(files, filepath.Join(d.file(disk.Pin), images.LayerFile))
	}
	return files
}

func (v drives) mounts() wire.Mounts {
	mounts := wire.Mounts{System: v.Resets}
	for _, disk := range v.ReadOnly {
		mounts.ReadOnly = append(mounts.ReadOnly, disk.Guest)
	}
	for _, kept := range v.Kept {
		mounts.KeptSystems = append(mounts.KeptSystems, kept.Resets)
	}
	return mounts
}

// pins returns the directories of a sandbox that v needs.
func (v drives) pins() []string {
	pins := []string{v.ImagePin}
	for _, disk := range v.ReadOnly {
		pins = append(pins, disk.Pin)
	}
	for _, kept := range v.Kept {
		pins = append(pins, kept.ImagePin)
	}
	return pins
}

// pinDrive keeps a in d, beside whatever a running VM or a snapshot still uses.
func (m *Manager) pinDrive(a store.Artifact, d dir) (string, error) {
	pin := fmt.Sprintf("%s%.12s", pinPrefix, a.Digest)
	if _, err := store.Load(d.file(pin)); err == nil {
		return pin, nil
	}
	if _, err := a.Pin(d.file(pin), m.copies()); err != nil {
		return "", err
	}
	return pin, errors.Join(durable.Sync(d.file(pin)), durable.Sync(string(d)))
}

// unpinUnused lets go of the drives that no checkpoint has. The caller has the name lock.
func (d dir) unpinUnused() {
	checkpoints := []checkpoint{d.live()}
	snapshots, err := os.ReadDir(d.snapshots())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return
	}
	for _, entry := range snapshots {
		checkpoints = append(checkpoints, d.snapshot(entry.Name()))
	}
	used := map[string]bool{}
	for _, c := range checkpoints {
		v, err := c.drives()
		if err != nil {
			return
		}
		for _, pin := range v.pins() {
			used[pin] = true
		}
	}
	entries, _ := os.ReadDir(string(d))
	for _, entry := range entries {
		if name := entry.Name(); !used[name] && (name == firstImagePin || strings.HasPrefix(name, pinPrefix)) {
			_ = os.RemoveAll(d.file(name))
		}
	}
}
