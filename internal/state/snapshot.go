package state

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/ext4"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/sparse"
)

const snapshotVersion = 1

type snapshotRecord struct {
	Version int       `json:"version"`
	Created time.Time `json:"created"`
	// Files lets a restore notice damage. An early snapshot lacks it.
	Files map[string]savedFile `json:"files,omitempty"`
}

// savedFile is how one of a snapshot's files was when it was saved.
type savedFile struct {
	Size     int64     `json:"size"`
	Modified time.Time `json:"modified"`
}

// Snapshot describes a checkpoint that the user has named. Scripts depend on its JSON.
type Snapshot struct {
	Tag     string    `json:"tag"`
	Created time.Time `json:"created,omitzero"`
	// Processes is whether it has RAM too, because the sandbox was not stopped.
	Processes bool  `json:"processes"`
	DiskUsed  int64 `json:"disk_used_bytes"`
}

func (c Checkpoint) snapshotRecord() (snapshotRecord, error) {
	return durable.ReadJSON[snapshotRecord](c.snapshotFile(), snapshotVersion)
}

// Snapshots lists the sandbox's snapshots, oldest first.
func (d Dir) Snapshots() []Snapshot {
	snapshots := []Snapshot{}
	entries, _ := os.ReadDir(d.snapshots())
	for _, entry := range entries {
		c, _ := d.Snapshot(entry.Name())
		about, _ := c.snapshotRecord() // restoring it says what is wrong
		snapshots = append(snapshots, Snapshot{entry.Name(), about.Created, c.HasRAM(), Allocated(c)})
	}
	slices.SortStableFunc(snapshots, func(a, b Snapshot) int { return a.Created.Compare(b.Created) })
	return snapshots
}

// DiskUsed returns the space that the live state and the snapshots take.
func (d Dir) DiskUsed() int64 { return Allocated(string(d.Live()), d.snapshots()) }

// CommitDraft makes the draft the given snapshot.
func (d Dir) CommitDraft(snapshot Checkpoint) error {
	if sum, err := os.ReadFile(d.Draft().diskSum()); err == nil && len(sum) == 0 {
		if err := d.Draft().writeDiskSum(func(sum io.Writer) error { return sparse.Hash(sum, d.Draft().Disk()) }); err != nil {
			return err
		}
	}
	files, err := d.Draft().files()
	if err != nil {
		return err
	}
	if err := durable.WriteJSON(d.Draft().snapshotFile(), snapshotRecord{snapshotVersion, time.Now().UTC(), files}); err != nil {
		return err
	}
	if err := os.MkdirAll(d.snapshots(), 0o700); err != nil {
		return err
	}
	return durable.Rename(string(d.Draft()), string(snapshot))
}

// DeleteSnapshot removes a snapshot, and the drives that only it has used.
func (d Dir) DeleteSnapshot(snapshot Checkpoint) (store.Removal, error) {
	if err := durable.Rename(string(snapshot), string(d.Draft())); err != nil {
		return store.Removal{}, err
	}
	defer d.UnpinUnused()
	return store.RemoveTree("the snapshot "+filepath.Base(string(snapshot)), string(d.Draft()))
}

// DraftFrom makes the draft a copy of a snapshot, unless that is damaged. The disk is
// whole without the RAM, so RAM that has been written to is only left out, and reported.
func (d Dir) DraftFrom(snapshot Checkpoint) (droppedRAM bool, _ error) {
	damaged := func(err error) error {
		if errors.Is(err, durable.ErrNewer) {
			return err
		}
		tag := filepath.Base(string(snapshot))
		err = fmt.Errorf("the snapshot %s is damaged, so %s stays as it is: %w", tag, d.Name(), err)
		return hint.With(err, "restore another, and delete this one with `sandbox snapshot rm -n %s %s`", d.Name(), tag)
	}
	hasSoundRAM, err := d.verify(snapshot)
	if err != nil {
		return false, damaged(err)
	}
	if err := d.Draft().Copy(snapshot); err != nil {
		return false, err
	}
	saved, _ := os.ReadFile(snapshot.diskSum())
	if copied, _ := os.ReadFile(d.Draft().diskSum()); len(saved) > 0 && len(copied) > 0 && string(saved) != string(copied) {
		return false, damaged(errors.New("its disk has changed since it was saved"))
	}
	if hasSoundRAM {
		return false, nil
	}
	return true, d.Draft().DropRAM()
}

func (c Checkpoint) files() (map[string]savedFile, error) {
	files := map[string]savedFile{}
	return files, fs.WalkDir(os.DirFS(string(c)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || c.file(name) == c.diskSum() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			files[name] = savedFile{info.Size(), info.ModTime().UTC()}
		}
		return err
	})
}

// verify makes every check of a snapshot that does not read its whole disk.
func (d Dir) verify(c Checkpoint) (hasSoundRAM bool, err error) {
	about, err := c.snapshotRecord()
	if err != nil {
		return false, err
	}
	if _, err := ext4.Inspect(c.Disk()); err != nil {
		return false, err
	}
	now, err := c.files()
	if err != nil {
		return false, err
	}
	hasSoundRAM = true
	for name, saved := range about.Files {
		switch file, isThere := now[name]; {
		case strings.HasPrefix(name, ramName+"/"):
			hasSoundRAM = hasSoundRAM && file.Size == saved.Size && file.Modified.Equal(saved.Modified)
		case !isThere:
			return false, fmt.Errorf("%s is missing", name)
		case file.Size != saved.Size:
			return false, fmt.Errorf("%s has %d bytes, and had %d", name, file.Size, saved.Size)
		}
	}
	v, err := c.Drives()
	if err != nil {
		return false, err
	}
	for _, pin := range v.pins() {
		if _, err := store.Load(d.Pin(pin)); err != nil {
			return false, err
		}
	}
	return hasSoundRAM, nil
}
