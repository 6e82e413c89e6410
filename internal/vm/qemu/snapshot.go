package qemu

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/sandbox/sandbox/internal/vm"
)

// A snapshot is one migration file in QEMU's mapped-ram format, which has each
// page of RAM at a fixed offset, and a bitmap of the pages to load. Save clears
// the bitmap. A restore then reads none of them, and maps that part of the file
// as the guest's RAM instead, so that clones share what they do not change.
const (
	snapshotFile = "state"
	snapshotLink = "restore" // in the VMM's directory, to keep a user's path out of QEMU's option syntax
	ramID        = "guest-ram"
)

// cancelTimeout bounds the wait for a save that was given up to end.
const cancelTimeout = 30 * time.Second

// ramHeader follows the name of a block of RAM.
type ramHeader struct {
	Size                      uint64
	Version                   uint32
	PageSize                  uint64
	BitmapOffset, PagesOffset int64
}

func readRAMHeader(path string) (ramHeader, error) {
	var h ramHeader
	f, err := os.Open(path)
	if err != nil {
		return h, err
	}
	defer f.Close()
	// The largest block comes first.
	start := make([]byte, 4096)
	n, _ := f.Read(start)
	_, rest, _ := bytes.Cut(start[:n], append([]byte{byte(len(ramID))}, ramID...))
	if _, err := binary.Decode(rest, binary.BigEndian, &h); err != nil || h.Version != 1 || h.PageSize != 4096 || h.Size > 1<<42 {
		return h, fmt.Errorf("%s is not a snapshot of QEMU's", path)
	}
	return h, nil
}

func (m *machine) Save(ctx context.Context, dir string) error {
	file := filepath.Join(m.dir, snapshotFile)
	defer os.Remove(file)
	if err := m.monitor.migrate(ctx, "migrate", snapshotFile); err != nil {
		if ctx.Err() != nil {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
			defer cancel()
			_ = m.monitor.cancelMigration(ctx) // if not, whatever comes next fails
		}
		return err
	}
	h, err := readRAMHeader(file)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(file, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(make([]byte, h.Size/h.PageSize/8), h.BitmapOffset)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	return os.Rename(file, filepath.Join(dir, snapshotFile))
}

// restoreArgs returns the arguments that take the place of a kernel.
func restoreArgs(spec vm.Spec) ([]string, error) {
	file := filepath.Join(spec.Restore, snapshotFile)
	h, err := readRAMHeader(file)
	if err != nil {
		return nil, err
	}
	return []string{
		"-incoming", "defer",
		"-object", fmt.Sprintf("memory-backend-file,id=%s,size=%d,mem-path=%s,offset=%d,share=off,readonly=on,rom=off", ramID, spec.RAM, snapshotLink, h.PagesOffset),
	}, os.Symlink(file, filepath.Join(spec.Dir, snapshotLink))
}
