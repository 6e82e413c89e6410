package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

// maxReadOnly, with an image of the most layers, stays within Firecracker's 17 devices.
const maxReadOnly = 8

// ParseReadOnlyDisk reads DIR:GUEST.
func ParseReadOnlyDisk(text string) (spec.ReadOnlyDisk, error) {
	at := strings.LastIndex(text, ":")
	if at < 1 || !path.IsAbs(text[at+1:]) {
		return spec.ReadOnlyDisk{}, errors.New("it takes a folder and an absolute path, as in ./skills:/opt/skills")
	}
	guest := path.Clean(text[at+1:])
	// What is in the last two is carried back to the host.
	for _, taken := range []string{"/dev", "/proc", "/sys", "/run", wire.Workspace, wire.Memory} {
		if spec.Overlap(guest, taken) {
			return spec.ReadOnlyDisk{}, fmt.Errorf("a read-only disk cannot share a place with %s", taken)
		}
	}
	source, err := filepath.Abs(text[:at])
	if err != nil {
		return spec.ReadOnlyDisk{}, err
	}
	return spec.ReadOnlyDisk{Source: resolved(source), Guest: guest}, nil
}

// within reports whether one clean path is, or lies below, another.
func within(name, dir string) bool {
	return strings.HasPrefix(name+"/", strings.TrimSuffix(dir, "/")+"/")
}

// diskOrder is a read-only disk, and the way to its content.
type diskOrder struct {
	spec.ReadOnlyDisk
	// recipe comes from images.Library.ReadOnlyDisk. It is asked for at every
	// start, so it must be quick. If its source is gone, it fails with fs.ErrNotExist.
	recipe func(context.Context, *images.Library) (store.Recipe, error)
}

// diskOrders lists the read-only disks that r is to have. Whatever is added here
// is packed once, shared, swapped at a start, and kept with saved RAM.
func (m *Manager) diskOrders(r record) (orders []diskOrder) {
	for _, disk := range r.ReadOnly {
		orders = append(orders, diskOrder{disk, func(ctx context.Context, library *images.Library) (store.Recipe, error) {
			if err := m.checkFolder(disk.Source); err != nil {
				return store.Recipe{}, err
			}
			return library.Folder(ctx, disk.Source)
		}})
	}
	if r.hasHarness() {
		orders = append(orders, r.harnessOrder())
	}
	return orders
}

// checkFolder keeps the secrets and the other sandboxes out of a guest, and a disk out of itself.
func (m *Manager) checkFolder(dir string) error {
	actual, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	// It was none when it was given, and a guest's work can bring one.
	if actual != dir {
		return fmt.Errorf("it has become a link to %s", actual)
	}
	home, _ := filepath.EvalSymlinks(m.Home)
	cache, _ := filepath.EvalSymlinks(m.Store.Dir)
	if home != "" && spec.Overlap(dir, home) || cache != "" && within(cache, dir) {
		return errors.New("it holds sandbox's own files")
	}
	return nil
}

// pinReadOnly packs and pins those of r's disks that old lacks, or has an older version of.
func (m *Manager) pinReadOnly(ctx context.Context, d dir, library *images.Library, old []pinnedDisk, r record) (disks []pinnedDisk, err error) {
	orders := m.diskOrders(r)
	if len(orders) > maxReadOnly {
		return nil, hint.With(fmt.Errorf("a sandbox cannot have %d read-only disks", len(orders)), "put folders together, to make at most %d", maxReadOnly)
	}
	for _, order := range orders {
		if at := slices.IndexFunc(disks, func(other pinnedDisk) bool { return spec.Overlap(other.Guest, order.Guest) }); at >= 0 {
			return nil, hint.With(fmt.Errorf("the read-only disks at %s and %s overlap", disks[at].Guest, order.Guest), "give each a place of its own")
		}
		pin, err := m.pinOrder(ctx, d, library, order, old)
		if err != nil {
			return nil, hint.With(fmt.Errorf("read-only disk %s: %w", order.Source, err), "%s", cmp.Or(hint.Of(err), "give --ro-disk another folder, or none"))
		}
		disks = append(disks, pinnedDisk{order.ReadOnlyDisk, pin})
	}
	return disks, nil
}

func (m *Manager) pinOrder(ctx context.Context, d dir, library *images.Library, order diskOrder, old []pinnedDisk) (string, error) {
	at := slices.IndexFunc(old, func(disk pinnedDisk) bool { return disk.Source == order.Source })
	recipe, err := order.recipe(ctx, library)
	outOfReach := errors.Is(err, fs.ErrNotExist)
	if err == nil {
		if at >= 0 && old[at].follows(d, recipe) {
			return old[at].Pin, nil
		}
		var a store.Artifact
		if a, err = m.Store.Ensure(ctx, recipe); err == nil {
			return m.pinDrive(a, d)
		}
		outOfReach = ctx.Err() == nil
	}
	if at < 0 || !outOfReach {
		return "", err
	}
	m.Report.Warnf("%s stays as it was packed last: %v", order.Guest, err)
	return old[at].Pin, nil
}

func (p pinnedDisk) follows(d dir, recipe store.Recipe) bool {
	pinned, err := store.Load(d.file(p.Pin))
	return err == nil && pinned.Recipe == recipe.Revision
}

// readOnlyChanges says how the disks that a sandbox has differ from what want
// asks for. A changed folder counts only with content: else it waits for the next start.
func (m *Manager) readOnlyChanges(ctx context.Context, d dir, have []pinnedDisk, want record, content bool) (changes []string) {
	orders := m.diskOrders(want)
	for _, order := range orders {
		at := slices.IndexFunc(have, func(disk pinnedDisk) bool { return disk.ReadOnlyDisk == order.ReadOnlyDisk })
		if at < 0 {
			changes = append(changes, fmt.Sprint("no read-only disk ", order))
		} else if content {
			if recipe, err := order.recipe(ctx, m.library(want.VMM)); err == nil && !have[at].follows(d, recipe) {
				changes = append(changes, "an older "+order.Guest)
			}
		}
	}
	for _, disk := range have {
		if !slices.ContainsFunc(orders, func(order diskOrder) bool { return order.ReadOnlyDisk == disk.ReadOnlyDisk }) {
			changes = append(changes, fmt.Sprint("the read-only disk ", disk))
		}
	}
	return changes
}

// readOnlyDisks returns those of the latest boot.
func (d dir) readOnlyDisks() (disks []spec.ReadOnlyDisk) {
	v, _ := d.live().drives()
	for _, disk := range v.ReadOnly {
		disks = append(disks, disk.ReadOnlyDisk)
	}
	return disks
}
