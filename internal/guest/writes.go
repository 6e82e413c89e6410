package guest

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

const sectorSize = 512

// watchWrites serves wire.Writes from the kernel's trace of completed requests.
func watchWrites(s *wire.Stream, _ wire.None) (wire.None, error) {
	trace, err := startWriteTrace()
	if err != nil {
		return wire.None{}, err
	}
	defer trace.close()
	for {
		if _, _, err := s.Receive(); err != nil {
			return wire.None{}, err
		}
		if err := wire.SendJSON(s, wire.Data, trace.take()); err != nil {
			return wire.None{}, err
		}
	}
}

// writeTrace is a trace buffer of its own, on a mount that no other process sees.
type writeTrace struct {
	mount  int
	dir    string
	events int // the descriptor of trace_pipe
	ticker *time.Timer

	mu     sync.Mutex
	buffer []byte
	seen   writeSet
}

// drainInterval is short enough for the kernel's buffer to hold what comes meanwhile.
const drainInterval = 100 * time.Millisecond

func startWriteTrace() (_ *writeTrace, err error) {
	t := &writeTrace{events: -1, buffer: make([]byte, 8<<10), seen: writeSet{chunks: map[uint32]bool{}}}
	if t.mount, err = mountDetached("tracefs"); err != nil {
		return nil, err
	}
	t.dir = fmt.Sprintf("/proc/self/fd/%d/instances/sandbox-%s/", t.mount, rand.Text())
	t.mu.Lock()
	t.ticker = time.AfterFunc(drainInterval, t.tick)
	err = t.enable()
	if t.mu.Unlock(); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func mountDetached(fstype string) (int, error) {
	context, err := unix.Fsopen(fstype, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return 0, os.NewSyscallError("fsopen", err)
	}
	defer unix.Close(context)
	if err := unix.FsconfigCreate(context); err != nil {
		return 0, os.NewSyscallError("fsconfig", err)
	}
	mount, err := unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, 0)
	return mount, os.NewSyscallError("fsmount", err)
}

func (t *writeTrace) enable() (err error) {
	var drive unix.Stat_t
	if err := errors.Join(unix.Stat("/dev/vda", &drive), os.Mkdir(t.dir, 0o700)); err != nil {
		return err
	}
	const event = "events/block/block_rq_complete/"
	filter := fmt.Sprintf(`dev == %d && !(rwbs ~ "R*")`, unix.Major(drive.Rdev)<<20|unix.Minor(drive.Rdev))
	for _, setting := range [][2]string{{"options/context-info", "0"}, {event + "filter", filter}, {event + "enable", "1"}} {
		if err := os.WriteFile(t.dir+setting[0], []byte(setting[1]), 0); err != nil {
			return err
		}
	}
	if t.events, err = unix.Open(t.dir+"trace_pipe", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	counts, err := readDriveCounts()
	t.seen.sectors = counts.written + counts.discarded
	return err
}

func (t *writeTrace) tick() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.events >= 0 {
		t.drain()
		t.ticker.Reset(drainInterval)
	}
}

// drain is called with t.mu held. A read returns whole lines.
func (t *writeTrace) drain() {
	for {
		n, err := unix.Read(t.events, t.buffer)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if n <= 0 {
			return
		}
		for line := range bytes.Lines(t.buffer[:n]) {
			t.seen.add(string(line))
		}
	}
}

// take returns what has been written since it was last called.
func (t *writeTrace) take() wire.Written {
	t.mu.Lock()
	defer t.mu.Unlock()
	counts, err := readDriveCounts()
	t.drain()
	written := t.seen.take(counts.written + counts.discarded)
	// Swapping goes on while the filesystem is frozen, and so after the last answer.
	swaps, _ := os.ReadFile("/proc/swaps")
	written.IsKnown = written.IsKnown && err == nil && !bytes.Contains(swaps, []byte("\n/"))
	return written
}

func (t *writeTrace) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	_ = unix.Close(t.events)
	t.events = -1
	_, _ = unix.Rmdir(t.dir), unix.Close(t.mount)
}

// writeSet gathers the events of a trace.
type writeSet struct {
	chunks map[uint32]bool
	isLost bool
	// sectors follows the drive's own count of what was written and discarded.
	sectors int64
}

// add takes a line such as "block_rq_complete: 254,0 WS () 2048 + 8 [0]". Any other says that events were lost.
func (w *writeSet) add(line string) {
	fields := strings.Fields(line)
	plus := slices.Index(fields, "+")
	if plus < 1 || plus == len(fields)-1 {
		w.isLost = true
		return
	}
	count, err := strconv.ParseUint(fields[plus+1], 10, 32)
	if err == nil && count == 0 {
		return // a flush, whose sector means nothing
	}
	first, otherErr := strconv.ParseUint(fields[plus-1], 10, 39)
	w.sectors += int64(count)
	w.isLost = w.isLost || err != nil || otherErr != nil
	for chunk := first * sectorSize / wire.DiskChunk; !w.isLost && chunk*wire.DiskChunk < (first+count)*sectorSize; chunk++ {
		w.chunks[uint32(chunk)] = true
		w.isLost = len(w.chunks) > wire.MaxWritten
	}
}

// take empties the set. The drive had counted so many sectors before the last events
// were added, so any fewer here means that one is missing.
func (w *writeSet) take(counted int64) (written wire.Written) {
	if written.IsKnown = !w.isLost && w.sectors >= counted; written.IsKnown {
		written.Chunks = slices.Sorted(maps.Keys(w.chunks))
	}
	clear(w.chunks)
	w.isLost, w.sectors = false, max(w.sectors, counted)
	return written
}

// driveCounts are the sectors that the writable drive has taken since the boot.
type driveCounts struct{ written, discarded int64 }

func readDriveCounts() (counts driveCounts, _ error) {
	const writtenField, discardedField = 6, 13
	stat, err := os.ReadFile("/sys/block/vda/stat")
	if err != nil {
		return counts, err
	}
	fields := strings.Fields(string(stat))
	_, err = fmt.Sscan(fields[writtenField]+" "+fields[discardedField], &counts.written, &counts.discarded)
	return counts, err
}
