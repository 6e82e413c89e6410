package sandbox

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images/store"
)

const (
	snapshotName    = "snapshot.json"
	snapshotVersion = 1
)

type snapshotRecord struct {
	Version int       `json:"version"`
	Created time.Time `json:"created"`
	// Files lets a restore notice damage. An early snapshot lacks it.
	Files map[string]savedFile `json:"files,omitempty"`
}

// Snapshot describes a checkpoint that the user has named. Scripts depend on its JSON.
type Snapshot struct {
	Tag     string    `json:"tag"`
	Created time.Time `json:"created,omitzero"`
	// Processes is whether it has RAM too, because the sandbox was not stopped.
	Processes bool  `json:"processes"`
	DiskUsed  int64 `json:"disk_used_bytes"`
}

func (d dir) snapshots() string { return d.file("snapshots") }

func (d dir) snapshot(tag string) checkpoint { return checkpoint(filepath.Join(d.snapshots(), tag)) }

func (c checkpoint) about() (snapshotRecord, error) {
	return durable.ReadJSON[snapshotRecord](filepath.Join(string(c), snapshotName), snapshotVersion)
}

// Snapshots lists a sandbox's snapshots, oldest first.
func (m *Manager) Snapshots(name string) ([]Snapshot, error) {
	if !m.exists(name) {
		return nil, m.notFound(name)
	}
	d, snapshots := m.dir(name), []Snapshot{}
	entries, _ := os.ReadDir(d.snapshots())
	for _, entry := range entries {
		c := d.snapshot(entry.Name())
		about, _ := c.about() // restoring it says what is wrong
		snapshots = append(snapshots, Snapshot{entry.Name(), about.Created, exists(c.ram()), allocated(string(c))})
	}
	slices.SortStableFunc(snapshots, func(a, b Snapshot) int { return a.Created.Compare(b.Created) })
	return snapshots, nil
}

// SaveSnapshot checkpoints a sandbox, whose commands run on.
func (m *Manager) SaveSnapshot(ctx context.Context, name, tag string) error {
	lock, err := m.lockExisting(ctx, name)
	if err != nil {
		return err
	}
	defer lock.release()
	d := m.dir(name)
	if exists(string(d.snapshot(tag))) {
		err := fmt.Errorf("%s already has a snapshot %q", name, tag)
		return hint.With(err, "choose another tag, or first run `sandbox snapshot rm -n %s %s`", name, tag)
	}
	defer m.Report.Spin("Saving " + name)()
	defer os.RemoveAll(string(d.draft()))
	if err := d.capture(ctx); err != nil {
		return fmt.Errorf("save %s: %w", name, err)
	}
	files, err := d.draft().files()
	if err != nil {
		return err
	}
	if err := durable.WriteJSON(filepath.Join(string(d.draft()), snapshotName), snapshotRecord{snapshotVersion, time.Now().UTC(), files}); err != nil {
		return err
	}
	if err := os.MkdirAll(d.snapshots(), 0o700); err != nil {
		return err
	}
	return durable.Rename(string(d.draft()), string(d.snapshot(tag)))
}

// RemoveSnapshot deletes a snapshot.
func (m *Manager) RemoveSnapshot(ctx context.Context, name, tag string) (store.Removal, error) {
	lock, err := m.lockSnapshot(ctx, name, tag)
	if err != nil {
		return store.Removal{}, err
	}
	defer lock.release()
	d := m.dir(name)
	if err := durable.Rename(string(d.snapshot(tag)), string(d.draft())); err != nil {
		return store.Removal{}, err
	}
	defer d.unpinUnused()
	return store.RemoveTree("the snapshot "+tag, string(d.draft()))
}

func (m *Manager) lockSnapshot(ctx context.Context, name, tag string) (nameLock, error) {
	lock, err := m.lockExisting(ctx, name)
	if err == nil && !exists(string(m.dir(name).snapshot(tag))) {
		lock.release()
		err = hint.With(fmt.Errorf("%s has no snapshot %q", name, tag), "see `sandbox snapshot ls -n %s`", name)
	}
	return lock, err
}
