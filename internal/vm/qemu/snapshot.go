package qemu

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/sparse"
	"github.com/sandbox/sandbox/internal/vm"
	"github.com/sandbox/sandbox/internal/vm/guestram"
)

// These links are in the VMM's directory, to keep a user's path out of QEMU's option syntax.
const (
	stateLink = "restore"
	ramLink   = "ram"
)

const ramID = "guest-ram"

// cancelTimeout bounds the wait for a save that was given up to end.
const cancelTimeout = 30 * time.Second

func (m *machine) Save(ctx context.Context, dir string, captured func()) error {
	ctx, cancel := m.While(ctx)
	defer cancel()
	state := filepath.Join(m.dir, vm.StateFile)
	defer os.Remove(state)
	// Despite its name, this needs no Xen. It writes a migration stream without the RAM.
	if _, err := m.monitor.run(ctx, request{Execute: "xen-save-devices-state", Arguments: arguments{File: vm.StateFile, Live: new(false)}}); err != nil {
		// QEMU does not say why it could not write.
		return cmp.Or(durable.CheckRoom(dir, 1<<20), err)
	}
	if err := os.Rename(state, filepath.Join(dir, vm.StateFile)); err != nil {
		return err
	}
	if m.RAM.Process != nil {
		return m.RAM.Save(ctx, dir, captured)
	}
	return m.migrateRAM(ctx, filepath.Join(dir, guestram.WholeFile), captured)
}

// migrateRAM has QEMU write its RAM in the mapped-ram format, which has each page at a fixed offset.
func (m *machine) migrateRAM(ctx context.Context, to string, captured func()) error {
	const name = "migration"
	file := filepath.Join(m.dir, name)
	defer os.Remove(file)
	if err := durable.CheckRoom(m.dir, m.RAM.Size); err != nil {
		return err
	}
	if err := m.monitor.migrate(ctx, "migrate", name, capability{"mapped-ram", true}); err != nil {
		if ctx.Err() != nil {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
			defer cancel()
			_ = m.monitor.cancelMigration(ctx) // if not, whatever comes next fails
		}
		return err
	}
	captured()
	offset, err := findPages(file)
	if err != nil {
		return err
	}
	return sparse.CopyPart(file, sparse.Extent{Offset: offset, Length: m.RAM.Size}, to)
}

// ramHeader follows the name of a block of RAM in a mapped-ram file.
type ramHeader struct {
	Size                      uint64
	Version                   uint32
	PageSize                  uint64
	BitmapOffset, PagesOffset int64
}

func findPages(path string) (offset int64, _ error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	// The largest block comes first.
	start := make([]byte, 4096)
	n, _ := f.Read(start)
	_, rest, _ := bytes.Cut(start[:n], append([]byte{byte(len(ramID))}, ramID...))
	var h ramHeader
	if _, err := binary.Decode(rest, binary.BigEndian, &h); err != nil || h.Version != 1 {
		return 0, fmt.Errorf("%s is not in QEMU's mapped-ram format", path)
	}
	return h.PagesOffset, nil
}

// restoreArgs take the place of a kernel. QEMU maps the RAM before it answers its monitor.
func restoreArgs(spec vm.Spec, saved guestram.Saved) ([]string, error) {
	return []string{
			"-incoming", "defer",
			"-object", fmt.Sprintf("memory-backend-file,id=%s,size=%d,mem-path=%s,share=off,readonly=on,rom=off", ramID, spec.RAM, ramLink),
		}, errors.Join(
			os.Symlink(filepath.Join(spec.Restore, vm.StateFile), filepath.Join(spec.Dir, stateLink)),
			os.Symlink(saved.Base, filepath.Join(spec.Dir, ramLink)),
		)
}

// findRAM adopts the one region of process that is the guest's RAM.
func (m *machine) findRAM(ctx context.Context, process *guestram.Process) error {
	text, err := ask[string](ctx, m.monitor, request{Execute: "human-monitor-command", Arguments: arguments{Command: fmt.Sprintf("gpa2hva %#x", hostBoard.ramStart())}})
	if err != nil {
		return err
	}
	var guest, host int64
	if _, err := fmt.Sscanf(text, "Host virtual address for %v ("+ramID+") is %v", &guest, &host); err != nil {
		return fmt.Errorf("qemu: find the guest's RAM: %q", text)
	}
	process.Regions = []sparse.Extent{{Offset: host, Length: m.RAM.Size}}
	return m.AdoptRAM(process)
}
