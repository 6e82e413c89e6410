package guest

import (
	"errors"
	"log"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// flushDelay is how long a change waits in RAM, unless a command ends sooner.
//
// The kernel's own timers will not do. They write data and commit the journal
// independently, so a crash between the two leaves new files empty. syncfs does
// both, in that order.
const flushDelay = time.Second

// writeback flushes a disk soon after it changes, and sleeps while it does not.
type writeback struct {
	disk *disk
	// watch is a fanotify group, or nil if the kernel has none. It has an unread
	// event exactly while the disk has a change that no flush has begun to write.
	watch *os.File
	// flushing is held during a flush, and to change the watch's mark.
	flushing sync.Mutex
}

// keepFlushed starts the writeback of d, once. A template has it running, so
// whether a sandbox is volatile is learned later.
func (d *disk) keepFlushed(volatile bool) {
	if d.isVolatile.Store(volatile); d.dir == nil || d.writeback.Load() != nil {
		return
	}
	w := &writeback{disk: d}
	if fd, err := unix.FanotifyInit(unix.FAN_REPORT_FID|unix.FAN_NONBLOCK|unix.FAN_CLOEXEC, unix.O_RDONLY); err == nil {
		// The watch is set before any command can start.
		if w.watch = os.NewFile(uintptr(fd), "fanotify"); w.mark(unix.FAN_MARK_ADD) != nil {
			_, w.watch = w.watch.Close(), nil
		}
	}
	d.writeback.Store(w)
	go func() {
		for {
			w.awaitChange()
			time.Sleep(flushDelay)
			w.flush()
			ownStores.catchUp()
		}
	}()
}

// flushNow starts a flush, and returns a channel that is closed once all that has
// changed so far is on the disk. It costs next to nothing if nothing has changed.
func (d *disk) flushNow() <-chan struct{} {
	flushed := make(chan struct{})
	if w := d.writeback.Load(); w == nil || d.isVolatile.Load() || w.isIdle() {
		close(flushed)
	} else {
		go func() {
			defer close(flushed)
			w.flush()
		}()
	}
	return flushed
}

// isIdle reports whether no flush is under way or due.
func (w *writeback) isIdle() bool {
	if !w.flushing.TryLock() {
		return false
	}
	defer w.flushing.Unlock()
	return !w.hasChanged()
}

func (w *writeback) flush() {
	w.flushing.Lock()
	defer w.flushing.Unlock()
	if !w.hasChanged() {
		return
	}
	// The watch is set again first, since what changes during this flush needs another.
	control(w.watch, func(fd int) {
		for events, err := make([]byte, 4096), error(nil); err == nil; {
			_, err = unix.Read(fd, events)
		}
	})
	_ = w.mark(unix.FAN_MARK_ADD)
	if !w.disk.isVolatile.Load() {
		w.disk.sync()
		hastenKernel()
	}
}

// hasChanged is always true without a watch.
func (w *writeback) hasChanged() bool {
	hasEvent := true
	control(w.watch, func(fd int) { hasEvent = isReadable(uintptr(fd)) })
	return hasEvent
}

func isReadable(fd uintptr) bool {
	n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	return n > 0 || err != nil
}

// hastenKernel bounds what is written through a mapping, which only the kernel sees.
var hastenKernel = sync.OnceFunc(func() {
	for _, setting := range []string{"dirty_expire_centisecs", "dirty_writeback_centisecs"} {
		if err := os.WriteFile("/proc/sys/vm/"+setting, []byte("100"), 0); err != nil {
			log.Print(err)
		}
	}
})

// awaitChange returns once the disk has changed. It then takes the mark away until
// the flush, so that a busy writer pays for one event a second.
func (w *writeback) awaitChange() {
	if raw, err := w.watch.SyscallConn(); err == nil {
		_ = raw.Read(isReadable)
	}
	w.flushing.Lock()
	defer w.flushing.Unlock()
	if w.hasChanged() {
		_ = w.mark(unix.FAN_MARK_REMOVE)
	}
}

func (w *writeback) mark(how uint) error {
	const changes = unix.FAN_MODIFY | unix.FAN_CLOSE_WRITE | unix.FAN_ATTRIB | unix.FAN_CREATE | unix.FAN_DELETE | unix.FAN_MOVE | unix.FAN_ONDIR
	err := errors.ErrUnsupported
	control(w.watch, func(fd int) {
		err = unix.FanotifyMark(fd, how|unix.FAN_MARK_FILESYSTEM, changes, int(w.disk.dir.Fd()), "")
	})
	return err
}

// sync has nobody to report to: a disk that fails does so for its writers too.
func (d *disk) sync() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.frozen {
		_ = unix.Syncfs(int(d.dir.Fd()))
	}
}
