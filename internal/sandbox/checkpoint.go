package sandbox

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/flock"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/machine"
	"github.com/sandbox/sandbox/internal/sparse"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace"
)

// checkpoint is a directory with a disk and, if the machine was running, the RAM
// that belongs to it. A sandbox's live state and its snapshots are checkpoints.
type checkpoint string

func (c checkpoint) disk() string { return filepath.Join(string(c), "disk.img") }
func (c checkpoint) ram() string  { return filepath.Join(string(c), ramName) }

// unfinished is RAM on its way in or out.
func (c checkpoint) unfinished() string { return c.ram() + ".part" }

const (
	ramName      = "ram"
	savedName    = "saved.json"
	savedVersion = 1
)

// saved says what it takes to resume a checkpoint's RAM.
type saved struct {
	Version  int      `json:"version"`
	Protocol int      `json:"protocol"`
	CPU      string   `json:"cpu"`
	VMM      vmm      `json:"vmm"`
	Settings Resolved `json:"settings"`
}

func (c checkpoint) saved() (saved, error) {
	return durable.ReadJSON[saved](filepath.Join(c.ram(), savedName), savedVersion)
}

// saveRAM adds the RAM of a paused machine, by one rename.
func (c checkpoint) saveRAM(ctx context.Context, m *machine.Machine, v vmm, settings Resolved) error {
	defer os.RemoveAll(c.unfinished())
	if err := os.RemoveAll(c.unfinished()); err != nil {
		return err
	}
	if err := c.withRoom(int64(settings.RAM), func() error { return m.Save(ctx, c.unfinished()) }); err != nil {
		return err
	}
	about := saved{savedVersion, wire.Version, machine.CPU(), v, settings}
	if err := durable.WriteJSON(filepath.Join(c.unfinished(), savedName), about); err != nil {
		return err
	}
	return durable.Rename(c.unfinished(), c.ram())
}

// dropRAM leaves only the disk, durably.
func (c checkpoint) dropRAM() error {
	if err := os.RemoveAll(c.unfinished()); err != nil {
		return err
	}
	if err := durable.Rename(c.ram(), c.unfinished()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(c.unfinished())
}

// copyDisk makes the directory c, with a copy of from's disk and of its baseline.
func (c checkpoint) copyDisk(from checkpoint) error {
	if err := os.Mkdir(string(c), 0o700); err != nil {
		return err
	}
	if sparse.Clone(from.disk(), c.disk()) != nil {
		if err := c.withRoom(allocated(from.disk()), func() error { return c.copyAndSum(from) }); err != nil {
			return err
		}
	}
	return errors.Join(c.copyDrives(from), workspace.CopyState(from.workspace(), c.workspace()), durable.Sync(string(c)))
}

func (c checkpoint) copyAndSum(from checkpoint) error {
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	if err := sparse.CopyAndHash(sum, from.disk(), c.disk()); err != nil {
		return err
	}
	// If a power cut empties it, the disk only goes unchecked.
	return os.WriteFile(c.diskSum(), fmt.Appendf(nil, "crc32c:%08x\n", sum.Sum32()), 0o600)
}

// withRoom calls write only if size bytes are free, since finding out by trying
// would fill the disk under running guests. A home's writers take turns, or each
// would count on the same space.
func (c checkpoint) withRoom(size int64, write func() error) error {
	home := filepath.Join(string(c), "../../..")
	turn, err := flock.Wait(context.Background(), filepath.Join(home, "space.lock"), flock.Exclusive, nil)
	if err != nil {
		return err
	}
	defer turn.Close()
	if err := machine.CheckRoom(string(c), size); err != nil {
		return err
	}
	return write()
}

// copy makes c a copy of a checkpoint that no VM is using. RAM never changes,
// so the two share its files, and machines that run from them share its pages.
func (c checkpoint) copy(from checkpoint) error {
	if err := c.copyDisk(from); err != nil {
		return err
	}
	files, err := os.ReadDir(from.ram())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	err = errors.Join(err, os.Mkdir(c.ram(), 0o700))
	for _, f := range files {
		err = errors.Join(err, os.Link(filepath.Join(from.ram(), f.Name()), filepath.Join(c.ram(), f.Name())))
	}
	return errors.Join(err, durable.Sync(c.ram()), durable.Sync(string(c)))
}

// Checkpoints of a sandbox that only the holder of its name lock may have.
func (d dir) draft() checkpoint { return checkpoint(d.file("draft")) }
func (d dir) next() checkpoint  { return checkpoint(d.file("next")) }

// rewind makes to the live state. The first rename commits that. It waits for any
// sync or apply, which would go on to save its baseline beside the older disk.
// The guest must have stopped, so that neither waits for it.
func (d dir) rewind(ctx context.Context, to checkpoint) error {
	lock, err := flock.Wait(ctx, d.workspaceLock(), flock.Exclusive, nil)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := durable.Rename(string(to), string(d.next())); err != nil {
		return err
	}
	return d.settle(context.WithoutCancel(ctx))
}

// settle finishes a replacement that was committed, and drops one that was not.
func (d dir) settle(ctx context.Context) error {
	if exists(d.saveLock()) {
		saving, err := flock.Wait(ctx, d.saveLock(), flock.Exclusive, nil)
		if err != nil {
			return err
		}
		defer saving.Close()
	}
	_, _ = os.RemoveAll(string(d.draft())), os.RemoveAll(d.live().unfinished())
	if !exists(string(d.next())) {
		return nil
	}
	if err := d.retireLive(); err != nil {
		return err
	}
	return durable.Rename(string(d.next()), string(d.live()))
}

// capture makes the draft a checkpoint of the sandbox as it is now, and leaves
// the sandbox as it was. The caller has the name lock, and removes the draft.
func (d dir) capture(ctx context.Context) error {
	state, _ := d.probe(ctx)
	if state != Stopped && state != Suspended {
		return errors.Join(d.save(ctx, state, d.draft()), context.Cause(ctx))
	}
	if err := d.waitGone(ctx); err != nil {
		return err
	}
	return d.draft().copy(d.live())
}

// save has the supervisor write a checkpoint. That cannot be interrupted, so it is waited for.
func (d dir) save(ctx context.Context, state State, to checkpoint) error {
	if state == Unresponsive {
		return hint.With(errors.New("its supervisor does not answer"), "stop it with `sandbox down`")
	}
	_, err := saveService.Call(context.WithoutCancel(ctx), d.dial, to)
	return err
}
