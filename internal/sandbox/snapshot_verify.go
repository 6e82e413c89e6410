package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/ext4"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images/store"
)

// savedFile is how one of a snapshot's files was when it was saved.
type savedFile struct {
	Size     int64     `json:"size"`
	Modified time.Time `json:"modified"`
}

// diskSum is a file with the checksum that the disk had when it was copied here.
// Taking it costs nothing then. A reflink reads no data, and so has none.
func (c checkpoint) diskSum() string { return filepath.Join(string(c), "disk.sum") }

func (c checkpoint) files() (map[string]savedFile, error) {
	files := map[string]savedFile{}
	return files, fs.WalkDir(os.DirFS(string(c)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || name == filepath.Base(c.diskSum()) {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			files[name] = savedFile{info.Size(), info.ModTime().UTC()}
		}
		return err
	})
}

// draftSnapshot makes the draft a copy of a snapshot, unless that is damaged.
func (m *Manager) draftSnapshot(d dir, tag string) error {
	name, c := filepath.Base(string(d)), d.snapshot(tag)
	damaged := func(err error) error {
		if errors.Is(err, durable.ErrNewer) {
			return err
		}
		err = fmt.Errorf("the snapshot %s is damaged, so %s stays as it is: %w", tag, name, err)
		return hint.With(err, "restore another, and delete this one with `sandbox snapshot rm -n %s %s`", name, tag)
	}
	hasSoundRAM, err := d.verify(c)
	if err != nil {
		return damaged(err)
	}
	if err := d.draft().copy(c); err != nil {
		return err
	}
	saved, _ := os.ReadFile(c.diskSum())
	if copied, _ := os.ReadFile(d.draft().diskSum()); len(saved) > 0 && len(copied) > 0 && string(saved) != string(copied) {
		return damaged(errors.New("its disk has changed since it was saved"))
	}
	if hasSoundRAM {
		return nil
	}
	m.Report.Warnf("the RAM of the snapshot %s has changed since it was saved, so only its files come back", tag)
	return d.draft().dropRAM()
}

// verify checks all of the snapshot c that needs no reading of its disk. That is
// whole without the RAM, so RAM which has been written to is only reported.
func (d dir) verify(c checkpoint) (hasSoundRAM bool, err error) {
	about, err := c.about()
	if err != nil {
		return false, err
	}
	if _, err := ext4.Inspect(c.disk()); err != nil {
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
	v, err := c.drives()
	if err != nil {
		return false, err
	}
	for _, pin := range v.pins() {
		if _, err := store.Load(d.file(pin)); err != nil {
			return false, err
		}
	}
	return hasSoundRAM, nil
}
