package folder

import (
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/inotify"
	"github.com/sandbox/sandbox/internal/safefs"
	"github.com/sandbox/sandbox/internal/wire"
)

// watches are the directories of one folder whose changes the guest has asked for.
type watches struct {
	// changed holds a value when the guest is to be told that there are changes.
	changed chan struct{}

	mu       sync.Mutex
	events   *inotify.Queue // nil until the first is asked for
	isClosed bool
	dirs     map[inotify.ID]*watchedDir
	// leaving is the last directory that was renamed, until the event with its new name has come.
	leaving struct {
		cookie uint32
		path   string
	}
	// queue has the changes that the guest has not fetched, as the Data of a reply. last is the latest of them.
	queue []byte
	last  wire.Change
}

// watchedDir is where a watched directory should be. A watch follows its directory anywhere, so
// changes are passed on only while the directory is still found there.
type watchedDir struct {
	path string
	id   wire.FileID
}

// openWatches counts the directories that this process watches for its guest.
var openWatches atomic.Int64

// maxWatches limits openWatches, so that the user's own programs keep most of the kernel's allowance.
var maxWatches = sync.OnceValue(func() int64 {
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches")
	allowed, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return min(max(allowed, 8192)/8, 8192)
})

// watch answers wire.OpWatch.
func (s *server) watch(claims []byte, reply *wire.FileReply) error {
	w := &s.watches
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := s.startWatching(); err != nil {
		return err
	}
	s.collect()
	reply.Attr.Mtime = fileClock()
	for len(claims) > 0 {
		claim, rest, err := wire.CutClaim(claims)
		if err != nil {
			return unix.EINVAL
		}
		id, err := s.addWatch(claim)
		if inotify.IsLimit(err) {
			reply.Value = wire.WatchesFull
		}
		reply.Data, claims = wire.AppendWatchID(reply.Data, wire.WatchID(id)), rest
	}
	return nil
}

// startWatching is called with the lock held.
func (s *server) startWatching() error {
	w := &s.watches
	if w.isClosed {
		return unix.ENOTCONN
	}
	if w.events != nil {
		return nil
	}
	events, err := inotify.Open()
	if err != nil {
		s.cannotWatch("the sysctl fs.inotify.max_user_instances is used up")
		return err
	}
	w.events, w.dirs = events, map[inotify.ID]*watchedDir{}
	go func() {
		for events.Wait() {
			w.mu.Lock()
			s.collect()
			w.mu.Unlock()
		}
	}()
	return nil
}

func (s *server) addWatch(claim wire.Claim) (inotify.ID, error) {
	dir, attr, err := s.find(wire.FileRequest{Path: claim.Name}, reading)
	if err != nil {
		return 0, err
	}
	defer dir.Close()
	if claim.Stamp != 0 && claim.Stamp != attr.ID.Stamp() || s.only != "" && claim.Name != "." {
		return 0, unix.ESTALE
	}
	if attr.Mode&unix.S_IFMT != unix.S_IFDIR {
		return 0, unix.ENOTDIR // inotify would follow a link
	}
	w := &s.watches
	id, err := w.events.Add(safefs.ProcPath(dir))
	if err != nil {
		if inotify.IsLimit(err) {
			s.cannotWatch("the sysctl fs.inotify.max_user_watches is used up")
		}
		return 0, err
	}
	// Only now is it known whether the directory is a new one.
	if w.dirs[id] == nil && openWatches.Add(1) > maxWatches() {
		openWatches.Add(-1)
		w.events.Remove(id)
		return 0, unix.ENOSPC
	}
	w.dirs[id] = &watchedDir{claim.Name, attr.ID}
	return id, nil
}

// unwatch answers wire.OpUnwatch.
func (w *watches) unwatch(ids []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range wire.ParseWatchIDs(ids) {
		w.remove(inotify.ID(id))
	}
}

// remove is called with the lock held.
func (w *watches) remove(id inotify.ID) {
	if w.dirs[id] != nil {
		w.events.Remove(id)
		delete(w.dirs, id)
		openWatches.Add(-1)
	}
}

func (w *watches) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.events != nil {
		_ = w.events.Close()
	}
	openWatches.Add(-int64(len(w.dirs)))
	w.events, w.dirs, w.isClosed = nil, nil, true
}

// fileClock returns the time by the clock that stamps files, which lags the exact one.
func fileClock() syscall.Timespec {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // every kernel has this clock
	return syscall.Timespec(now)
}
