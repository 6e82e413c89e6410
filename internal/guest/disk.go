package guest

import (
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

const (
	ioctlFreeze = 0xC0045877 // FIFREEZE
	ioctlThaw   = 0xC0045878 // FITHAW
)

// disk is the writable filesystem.
type disk struct {
	mu     sync.Mutex
	dir    *os.File // nil until it is mounted, and under a scratch root
	frozen bool
}

func (d *disk) flush(_ *wire.Stream, mode wire.FlushMode) (wire.None, error) {
	switch mode {
	case wire.Freeze:
		return wire.None{}, d.freeze()
	case wire.Thaw:
		return wire.None{}, d.thaw()
	default:
		unix.Sync()
		return wire.None{}, nil
	}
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
	if err := unix.IoctlSetInt(int(d.dir.Fd()), ioctl, 0); err != nil {
		return fmt.Errorf("flush the disk: %w", err)
	}
	d.frozen = frozen
	return nil
}
