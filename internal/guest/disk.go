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

	isKeptFlushed bool
	isVolatile    atomic.Bool
	urgent        chan struct{} // see flushSoon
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

// flush freezes the processes with the disk, so that in a restored copy none
// runs before Setup has given it its own random numbers and the time.
func (a *agent) flush(_ *wire.Stream, mode wire.FlushMode) (_ wire.None, err error) {
	switch mode {
	case wire.Freeze:
		if !a.halted.Swap(true) {
			a.starting.Lock()
		}
		err = a.groups.setFrozen("1")
		a.folders.settle(a.groups.workload())
		err = errors.Join(err, a.disk.freeze())
	case wire.Thaw:
		err = a.thaw()
	default:
		unix.Sync()
	}
	return wire.None{}, err
}

func (a *agent) thaw() error {
	if !a.halted.Swap(false) {
		return a.disk.thaw() // which a shutdown freezes alone
	}
	defer a.starting.Unlock()
	return errors.Join(a.disk.thaw(), a.groups.setFrozen("0"))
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
