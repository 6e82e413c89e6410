package guest

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

const (
	ioctlFreeze = 0xC0045877 // FIFREEZE
	ioctlThaw   = 0xC0045878 // FITHAW
)

// disk is the writable filesystem.
type disk struct {
	mu      sync.Mutex
	dir     *os.File // nil until it is mounted, and under a scratch root
	frozen  bool
	trimmed int64 // the waste at the last trim

	writeback  atomic.Pointer[writeback] // nil until keepFlushed
	isVolatile atomic.Bool
}

// open begins to look after the disk that is mounted at dir.
func (d *disk) open(dir string) (err error) {
	if d.dir, err = os.Open(dir); err != nil {
		return err
	}
	d.trimmed, err = d.waste()
	go d.trimForever()
	return err
}

// isFull reports whether the guest's user has next to no room left.
func (d *disk) isFull() bool {
	const leastRoom = 1 << 20
	var fs unix.Statfs_t
	return d.dir != nil && unix.Fstatfs(int(d.dir.Fd()), &fs) == nil && (int64(fs.Bavail)*fs.Bsize < leastRoom || fs.Ffree == 0)
}

// flush freezes the processes with the disk, so that in a restored copy none
// runs before Setup has given it its own random numbers and the time.
func (g *initState) flush(_ *wire.Stream, mode wire.FlushMode) (_ wire.None, err error) {
	switch mode {
	case wire.Freeze:
		if !g.halted.Swap(true) {
			g.starting.Lock()
		}
		err = g.groups.setFrozen("1")
		g.folders.settle(g.groups.workload())
		err = errors.Join(err, g.disk.freeze())
	case wire.Thaw:
		err = g.thaw()
	default:
		unix.Sync()
	}
	return wire.None{}, err
}

func (g *initState) thaw() error {
	if !g.halted.Swap(false) {
		return g.disk.thaw() // which a shutdown freezes alone
	}
	defer g.starting.Unlock()
	return errors.Join(g.disk.thaw(), g.groups.setFrozen("0"))
}

// freeze leaves ext4 as clean as unmounting, which a root cannot be.
func (d *disk) freeze() error { return d.set(true, ioctlFreeze) }
func (d *disk) thaw() error   { return d.set(false, ioctlThaw) }

func (d *disk) set(frozen bool, ioctl uint) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.dir == nil || d.frozen == frozen {
		return nil
	}
	if frozen {
		d.trimIfDue()
	}
	if err := unix.IoctlSetInt(int(d.dir.Fd()), ioctl, 0); err != nil {
		return fmt.Errorf("flush the disk: %w", err)
	}
	d.frozen = frozen
	return nil
}
