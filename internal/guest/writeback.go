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
	disk    *disk
	changed chan struct{}
	// watch is a fanotify group, or nil if the kernel has none.
	watch *os.File
}

// keepFlushed starts the writeback of d, once. A template has it running, so
// whether a sandbox is volatile is learned later.
func (d *disk) keepFlushed(volatile bool) {
	if d.isVolatile.Store(volatile); d.dir == nil || d.isKeptFlushed {
		return
	}
	d.isKeptFlushed = true
	w := writeback{disk: d, changed: make(chan struct{}, 1)}
	if fd, err := unix.FanotifyInit(unix.FAN_REPORT_FID|unix.FAN_NONBLOCK|unix.FAN_CLOEXEC, unix.O_RDONLY); err == nil {
		w.watch = os.NewFile(uintptr(fd), "fanotify")
	}
	// The watch is set before any command can start.
	w.awaitChange()
	go w.run()
}

// flushSoon writes out what has changed without waiting for flushDelay. It returns at once.
func (d *disk) flushSoon() {
	select {
	case d.urgent <- struct{}{}:
	default:
	}
}

func (w writeback) run() {
	for {
		select {
		case <-w.disk.urgent:
			continue // nothing has changed
		case <-w.changed:
		}
		select {
		case <-w.disk.urgent:
		case <-time.After(flushDelay):
		}
		// What changes during this flush needs another.
		w.awaitChange()
		if !w.disk.isVolatile.Load() {
			w.disk.sync()
			hastenKernel()
		}
	}
}

// hastenKernel bounds what is written through a mapping, which only the kernel sees.
var hastenKernel = sync.OnceFunc(func() {
	for _, setting := range []string{"dirty_expire_centisecs", "dirty_writeback_centisecs"} {
		if err := os.WriteFile("/proc/sys/vm/"+setting, []byte("100"), 0); err != nil {
			log.Print(err)
		}
	}
})

// awaitChange returns at once, and signals w.changed at the next change. The watch
// lasts for that one event, so a busy writer pays for one event a second.
// Without a watch, the disk always counts as changed.
func (w writeback) awaitChange() {
	if w.mark(unix.FAN_MARK_ADD) != nil {
		w.changed <- struct{}{}
		return
	}
	go func() {
		events := make([]byte, 4096)
		_, _ = w.watch.Read(events)
		_ = w.mark(unix.FAN_MARK_REMOVE)
		w.withWatch(func(fd int) {
			for err := error(nil); err == nil; {
				_, err = unix.Read(fd, events)
			}
		})
		w.changed <- struct{}{}
	}()
}

func (w writeback) mark(how uint) error {
	const changes = unix.FAN_MODIFY | unix.FAN_CLOSE_WRITE | unix.FAN_ATTRIB | unix.FAN_CREATE | unix.FAN_DELETE | unix.FAN_MOVE | unix.FAN_ONDIR
	err := errors.ErrUnsupported
	w.withWatch(func(fd int) {
		err = unix.FanotifyMark(fd, how|unix.FAN_MARK_FILESYSTEM, changes, int(w.disk.dir.Fd()), "")
	})
	return err
}

func (w writeback) withWatch(use func(fd int)) {
	if raw, err := w.watch.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}

// sync has nobody to report to: a disk that fails does so for its writers too.
func (d *disk) sync() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.frozen {
		_ = unix.Syncfs(int(d.dir.Fd()))
	}
}
