package guest

import (
	"errors"
	"log"
	"math"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The space of deleted files goes back to the host by trimming now and then.
// The discard mount option would do it sooner, but it also discards what a
// commit that failed had freed, and so corrupts the disk when the host's is full.
const (
	trimInterval  = 3 * time.Second
	trimThreshold = 64 << 20

	ioctlTrim = 0xC0185879 // FITRIM
)

func (d *disk) trimForever() {
	for range time.Tick(trimInterval) {
		d.mu.Lock()
		if !d.frozen {
			d.trimIfDue()
		}
		d.mu.Unlock()
	}
}

// waste returns a number that grows with what is written and not kept: the bytes
// written to the drive less the bytes in use.
func (d *disk) waste() (int64, error) {
	var fs unix.Statfs_t
	counts, err := readDriveCounts()
	err = errors.Join(err, unix.Fstatfs(int(d.dir.Fd()), &fs))
	return counts.written*sectorSize - int64(fs.Blocks-fs.Bfree)*fs.Bsize, err
}

// trimIfDue is called with d.mu held.
func (d *disk) trimIfDue() {
	if waste, err := d.waste(); err != nil || waste-d.trimmed < trimThreshold {
		return
	}
	// Only what a commit has freed for good may go.
	if unix.Syncfs(int(d.dir.Fd())) != nil {
		return
	}
	d.trimmed, _ = d.waste()
	everything := [3]uint64{1: math.MaxUint64} // start, length, shortest extent
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, d.dir.Fd(), ioctlTrim, uintptr(unsafe.Pointer(&everything))); errno != 0 && errno != unix.EOPNOTSUPP {
		log.Print("trim the disk: ", errno)
	}
}
