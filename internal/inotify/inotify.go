// Package inotify reads the kernel's reports of changes in directories. Unlike the portable
// libraries it keeps the kernel's masks and cookies, and lets a caller take the queued events at a
// moment of its own choosing.
package inotify

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Changes are the events that report a change to an entry of a directory.
const Changes = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE

// ID identifies a watched directory, whatever its name becomes. It is never zero.
type ID int32

// Event is one report. Name is "" if it is about the directory itself.
type Event struct {
	Dir          ID
	Mask, Cookie uint32
	Name         string
}

// Is reports whether e has any of the bits in mask.
func (e Event) Is(mask uint32) bool { return e.Mask&mask != 0 }

// Queue is one instance of inotify.
type Queue struct {
	file   *os.File
	raw    syscall.RawConn
	buffer [16 << 10]byte
}

// Open returns a Queue that watches nothing yet.
func Open() (*Queue, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("inotify_init", err)
	}
	q := &Queue{file: os.NewFile(uintptr(fd), "inotify")}
	q.raw, err = q.file.SyscallConn()
	return q, err
}

// Close ends every watch, and any call of Wait.
func (q *Queue) Close() error { return q.file.Close() }

// Add watches a directory for Changes, and for being moved. A directory that is already watched keeps its ID.
func (q *Queue) Add(dir string) (id ID, err error) {
	closed := q.raw.Control(func(fd uintptr) {
		var added int
		added, err = unix.InotifyAddWatch(int(fd), dir, Changes|unix.IN_MOVE_SELF|unix.IN_ONLYDIR|unix.IN_EXCL_UNLINK)
		id = ID(added)
	})
	return id, errors.Join(closed, os.NewSyscallError("inotify_add_watch", err))
}

// Remove ends a watch, unless the kernel already has.
func (q *Queue) Remove(id ID) {
	_ = q.raw.Control(func(fd uintptr) { _, _ = unix.InotifyRmWatch(int(fd), uint32(id)) })
}

// Wait blocks until there is an event to take. It reports false once q is closed.
func (q *Queue) Wait() bool {
	return q.raw.Read(func(fd uintptr) bool {
		queued, _ := unix.IoctlGetInt(int(fd), unix.TIOCINQ)
		return queued > 0
	}) == nil
}

// Take returns the events that are queued now, without waiting. Calls must not overlap.
func (q *Queue) Take() (events []Event) {
	_ = q.raw.Control(func(fd uintptr) {
		// Counting first keeps a busy writer from holding the caller here.
		for left, _ := unix.IoctlGetInt(int(fd), unix.TIOCINQ); left > 0; {
			n, _ := unix.Read(int(fd), q.buffer[:])
			if n <= 0 {
				return
			}
			events, left = appendEvents(events, q.buffer[:n]), left-n
		}
	})
	return events
}

func appendEvents(events []Event, data []byte) []Event {
	for len(data) >= unix.SizeofInotifyEvent {
		word := func(i int) uint32 { return binary.NativeEndian.Uint32(data[4*i:]) }
		end := unix.SizeofInotifyEvent + int(word(3))
		name := bytes.TrimRight(data[unix.SizeofInotifyEvent:end], "\x00")
		events, data = append(events, Event{ID(word(0)), word(1), word(2), string(name)}), data[end:]
	}
	return events
}

// IsLimit reports whether err means that the user has no instance or watch left.
func IsLimit(err error) bool {
	return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENOMEM)
}
