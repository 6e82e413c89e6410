package wire

import (
	"math"
	"slices"
	"syscall"
)

// The Flags of OpLock.
const (
	// LockFlock asks for a lock of flock(2), which has no range, instead of one of fcntl(2).
	LockFlock = 1 << iota
	// LockTest takes no lock, and returns one that is in the way.
	LockTest
)

// EndOfFile is the Last byte of a Lock that covers the file however it grows.
const EndOfFile = math.MaxInt64

// Lock is a lock on a range of bytes in a file of a live folder.
type Lock struct {
	First, Last int64
	// Type is F_RDLCK, F_WRLCK or F_UNLCK.
	Type int64
}

// Args returns the arguments of an OpLock for l.
func (l Lock) Args(flags uint32) FileArgs {
	return FileArgs{Op: OpLock, Flags: flags, Mode: uint32(l.Type), Offset: l.First, Size: l.Last}
}

// Lock undoes Lock.Args.
func (a FileArgs) Lock() Lock { return Lock{First: a.Offset, Last: a.Size, Type: int64(a.Mode)} }

// Excludes reports whether two owners cannot hold l and other at once.
func (l Lock) Excludes(other Lock) bool {
	return l.First <= other.Last && other.First <= l.Last && l.Type != syscall.F_UNLCK && other.Type != syscall.F_UNLCK &&
		(l.Type == syscall.F_WRLCK || other.Type == syscall.F_WRLCK)
}

// Locks are those of one owner on one file. They do not overlap.
type Locks []Lock

// With returns the locks that the owner has after it has set l. As in the kernel, l replaces
// what it overlaps, and joins its neighbours of the same type.
func (held Locks) With(l Lock) (now Locks) {
	joined := l
	for _, old := range held {
		if old.Type == l.Type && old.First-1 <= l.Last && l.First-1 <= old.Last {
			joined.First, joined.Last = min(joined.First, old.First), max(joined.Last, old.Last)
			continue
		}
		if old.First < l.First {
			now = append(now, Lock{old.First, min(old.Last, l.First-1), old.Type})
		}
		if old.Last > l.Last {
			now = append(now, Lock{max(old.First, l.Last+1), old.Last, old.Type})
		}
	}
	if l.Type != syscall.F_UNLCK {
		now = append(now, joined)
	}
	return now
}

// Excluding returns one of the locks that keeps another owner from setting l.
func (held Locks) Excluding(l Lock) (Lock, bool) {
	if i := slices.IndexFunc(held, l.Excludes); i >= 0 {
		return held[i], true
	}
	return Lock{Type: syscall.F_UNLCK}, false
}
