package state

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/sparse"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/workspace"
)

const savedRAMVersion = 1

// VMM is a driver in a form that can be stored, or handed to a supervisor.
type VMM struct {
	Name string `json:"name"`
	Path string `json:"path"` // relative to the sandbox, if it is pinned there
}

// In returns v with an absolute path.
func (v VMM) In(d Dir) VMM {
	if !filepath.IsAbs(v.Path) {
		v.Path = d.Pin(v.Path)
	}
	return v
}

// SavedRAM says what it takes to resume a checkpoint's RAM.
type SavedRAM struct {
	Version  int `json:"version"`
	Protocol int `json:"protocol"`
	machine.Processor
	VMM      VMM           `json:"vmm"`
	Settings spec.Resolved `json:"settings"`
}

// Exists reports whether there is such a checkpoint.
func (c Checkpoint) Exists() bool { return exists(c) }

// Delete removes the checkpoint, as far as it can.
func (c Checkpoint) Delete() { _ = os.RemoveAll(string(c)) }

// HasRAM reports whether the checkpoint has a saved machine.
func (c Checkpoint) HasRAM() bool { return exists(c.RAM()) }

// SavedRAM describes that machine.
func (c Checkpoint) SavedRAM() (SavedRAM, error) {
	return durable.ReadJSON[SavedRAM](filepath.Join(c.RAM(), savedRAMName), savedRAMVersion)
}

// SaveRAM has save write a paused machine into a directory, and adds that by one rename.
// The caller has the home's turn.
func (c Checkpoint) SaveRAM(about SavedRAM, save func(dir string) error) error {
	defer os.RemoveAll(c.partialRAM())
	if err := os.RemoveAll(c.partialRAM()); err != nil {
		return err
	}
	if err := save(c.partialRAM()); err != nil {
		return err
	}
	about.Version = savedRAMVersion
	if err := durable.WriteJSON(filepath.Join(c.partialRAM(), savedRAMName), about); err != nil {
		return err
	}
	return durable.Rename(c.partialRAM(), c.RAM())
}

// DropRAM leaves only the disk, durably.
func (c Checkpoint) DropRAM() error {
	if err := os.RemoveAll(c.partialRAM()); err != nil {
		return err
	}
	if err := durable.Rename(c.RAM(), c.partialRAM()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(c.partialRAM())
}

// CopyDisk makes the directory c, with from's list of drives and baseline, and a disk that duplicate writes.
func (c Checkpoint) CopyDisk(from Checkpoint, duplicate func(from, to string) (isClone bool, _ error)) error {
	if err := os.Mkdir(string(c), 0o700); err != nil {
		return err
	}
	isClone, err := duplicate(from.Disk(), c.Disk())
	if err == nil && !isClone && !exists(c.diskSum()) {
		err = os.WriteFile(c.diskSum(), nil, 0o600)
	}
	if err != nil {
		return err
	}
	// A link will do, since these are only ever replaced.
	for _, name := range []string{drivesName, InstalledName} {
		if err := os.Link(from.file(name), c.file(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return workspace.CopyState(from.Workspace(), c.Workspace())
}

// copyIdleDisk is for CopyDisk. c must lie directly in a sandbox's directory.
func (c Checkpoint) copyIdleDisk(from, to string) (isClone bool, _ error) {
	if sparse.Clone(from, to) == nil {
		return true, nil
	}
	turn, err := Dir(filepath.Dir(string(c))).Home().TakeTurn(context.Background())
	if err != nil {
		return false, err
	}
	defer turn.Close()
	if err := durable.CheckRoom(string(c), Allocated(from)); err != nil {
		return false, err
	}
	return false, c.writeDiskSum(func(sum io.Writer) error { return sparse.CopyAndHash(sum, from, to) })
}

func (c Checkpoint) writeDiskSum(hash func(io.Writer) error) error {
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	if err := hash(sum); err != nil {
		return err
	}
	// If a power cut empties this file, the disk only goes unchecked.
	return os.WriteFile(c.diskSum(), fmt.Appendf(nil, "crc32c:%08x\n", sum.Sum32()), 0o600)
}

// Copy makes c a copy of a checkpoint that no VM is using. Saved RAM never changes,
// so the two share its files, and machines that run from them share its pages.
func (c Checkpoint) Copy(from Checkpoint) error {
	if err := c.CopyDisk(from, c.copyIdleDisk); err != nil {
		return err
	}
	files, err := os.ReadDir(from.RAM())
	if errors.Is(err, fs.ErrNotExist) {
		return durable.Sync(string(c))
	}
	err = errors.Join(err, os.Mkdir(c.RAM(), 0o700))
	for _, f := range files {
		err = errors.Join(err, os.Link(filepath.Join(from.RAM(), f.Name()), filepath.Join(c.RAM(), f.Name())))
	}
	return errors.Join(err, durable.Sync(c.RAM()), durable.Sync(string(c)))
}

// IsMemorySaved reports whether the vault has every note that is on the disk.
func (c Checkpoint) IsMemorySaved() bool { return exists(c.memorySavedMark()) }

// MarkMemorySaved records that. If it fails, the next command only saves once more.
func (c Checkpoint) MarkMemorySaved() { _ = os.WriteFile(c.memorySavedMark(), nil, 0o600) }

// MarkMemoryUnsaved must precede whatever lets the guest run.
func (c Checkpoint) MarkMemoryUnsaved() error {
	switch err := os.Remove(c.memorySavedMark()); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	}
	return durable.Sync(string(c))
}

// KeepReplacedIn has the live state that c replaces go into the undo entry with this name.
func (c Checkpoint) KeepReplacedIn(entry string) error {
	_ = os.Remove(c.undoLink())
	return errors.Join(os.Symlink(entry, c.undoLink()), durable.Sync(string(c)))
}

// ReplaceLive makes to the live state. The first rename commits that. It waits for
// any sync or apply, which would otherwise save its baseline beside the older disk.
// The guest must have stopped, so that neither waits for it.
func (d Dir) ReplaceLive(ctx context.Context, to Checkpoint) error {
	lock, err := flock.Wait(ctx, d.WorkspaceLock(), flock.Exclusive, nil)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := durable.Rename(string(to), string(d.next())); err != nil {
		return err
	}
	return d.repair(context.WithoutCancel(ctx))
}

// repair finishes a replacement that was committed, and drops a save that was not.
func (d Dir) repair(ctx context.Context) error {
	if exists(d.SaveLock()) {
		saving, err := flock.Wait(ctx, d.SaveLock(), flock.Exclusive, nil)
		if err != nil {
			return err
		}
		defer saving.Close()
	}
	d.Draft().Delete()
	if exists(d.BaseRAM()) && !d.HasSupervisor() {
		_ = os.Remove(d.BaseRAM())
	}
	_ = os.RemoveAll(d.Live().partialRAM())
	if !d.next().Exists() {
		return nil
	}
	entry, err := os.Readlink(d.next().undoLink())
	if err == nil {
		err = durable.Rename(string(d.Live()), string(Dir(d.Home().Undo().Folder(entry)).Live()))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("keep the replaced state for undo: %w", err)
	}
	// The old state is still here only if its entry has been pruned, or an earlier release made none.
	if err := os.RemoveAll(string(d.Live())); err != nil {
		return err
	}
	return durable.Rename(string(d.next()), string(d.Live()))
}
