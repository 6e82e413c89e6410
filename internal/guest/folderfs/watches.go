package folderfs

import (
	"maps"
	"slices"
	"sync"

	"github.com/sandbox/sandbox/internal/wire"
)

// watches has the host watch each directory that the kernel knows. The kernel does not say which of them
// have an inotify watch, but it forgets none that has. Only when the host's limit is reached are those looked for.
type watches struct {
	// wake tells the notifier that there is something to do.
	wake chan struct{}
	// asking is held for the whole of a request to the host, and taken before mu.
	asking sync.Mutex

	mu      sync.Mutex
	session *session // nil until the notifier runs
	dirs    map[*node]*watch
	byID    map[wire.WatchID]*node
	// wanted and unwanted wait to be sent to the host.
	wanted   []*watch
	unwanted []wire.WatchID
	// isCrowded says that some directory may lack a watch for the host's limit.
	isCrowded bool
	// fetched is the host's time, in nanoseconds, up to which its changes are known.
	fetched int64
	// gaps are the watched directories whose changes may have been missed.
	gaps []gap
}

// gap is a directory whose changes since a time of the host's may have gone unreported.
type gap struct {
	dir   *node
	since int64
}

type watch struct {
	dir   *node
	claim wire.Claim
	// id is zero while the host does not watch dir.
	id wire.WatchID
	// began is the host's time when it took up the watch, and missed, if not zero, that of a gap which the next watch ends.
	began, missed int64
}

func newWatches() *watches {
	return &watches{wake: make(chan struct{}, 1), dirs: map[*node]*watch{}, byID: map[wire.WatchID]*node{}}
}

// noteUse is called while the folder is in use, when a process may begin to listen to a directory that lacks a watch.
func (w *watches) noteUse() {
	if w.needsRoom() {
		signal(w.wake)
	}
}

// want asks for a directory that the kernel is being told of, as name in parent.
func (w *watches) want(parent *node, name string, dir *node) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.session == nil || w.dirs[dir] != nil {
		return
	}
	if at, errno := parent.childPath(name); errno == 0 {
		w.dirs[dir] = &watch{dir: dir}
		w.request(w.dirs[dir], at)
	}
}

// request is called with w.mu held.
func (w *watches) request(d *watch, at string) {
	d.claim = wire.Claim{Kind: wire.ClaimDirectory, Stamp: d.dir.id().Stamp(), Name: at}
	w.wanted = append(w.wanted, d)
	signal(w.wake)
}

// renew asks again for a directory whose changes may have been missed. It is called with w.mu held.
func (w *watches) renew(d *watch) {
	if d.id != 0 {
		d.missed = max(d.began, w.fetched)
	}
	w.unlist(d)
	if at, errno := d.dir.path(); errno == 0 {
		w.request(d, at)
	} else {
		delete(w.dirs, d.dir)
	}
}

// unlist is called with w.mu held.
func (w *watches) unlist(d *watch) {
	delete(w.byID, d.id)
	d.id = 0
}

// release gives a watch back to the host. It is called with w.mu held.
func (w *watches) release(d *watch) {
	if d.id != 0 {
		w.unwanted = append(w.unwanted, d.id)
		w.unlist(d)
		signal(w.wake)
	}
}

// forget is for a directory that the kernel no longer knows.
func (w *watches) forget(dir *node) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if d := w.dirs[dir]; d != nil {
		w.release(d)
		delete(w.dirs, dir)
	}
}

// moveTo asks for every directory anew, on s.
func (w *watches) moveTo(s *session, root *node) {
	w.asking.Lock()
	defer w.asking.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.session, w.wanted, w.unwanted = s, nil, nil; w.dirs[root] == nil {
		w.dirs[root] = &watch{dir: root}
	}
	for _, d := range slices.Collect(maps.Values(w.dirs)) {
		w.renew(d)
	}
}

// flush returns once the host has heard of all that is wanted. A listing calls it first: a watcher
// that lists a new directory must not miss what is made there just after.
func (w *watches) flush() {
	w.asking.Lock()
	defer w.asking.Unlock()
	w.mu.Lock()
	s, wanted, unwanted := w.session, w.wanted, w.unwanted
	w.wanted, w.unwanted = nil, nil
	w.mu.Unlock()
	if len(unwanted) > 0 {
		var ids []byte
		for _, id := range unwanted {
			ids = wire.AppendWatchID(ids, id)
		}
		_, _ = s.ask(wire.FileRequest{FileArgs: wire.FileArgs{Op: wire.OpUnwatch}, Data: ids}, nil) // a lost session has no watches
	}
	for len(wanted) > 0 {
		var claims []byte
		count := 0
		for ; count < len(wanted) && len(claims) < batchSize; count++ {
			claims = wire.AppendClaim(claims, wanted[count].claim)
		}
		if reply, errno := s.ask(wire.FileRequest{FileArgs: wire.FileArgs{Op: wire.OpWatch}, Data: claims}, nil); errno == 0 {
			w.record(wanted[:count], reply)
		}
		wanted = wanted[count:]
	}
}

func (w *watches) record(asked []*watch, reply wire.FileReply) {
	w.mu.Lock()
	defer w.mu.Unlock()
	isFull := reply.Value == wire.WatchesFull
	w.isCrowded = w.isCrowded || isFull
	ids := wire.ParseWatchIDs(reply.Data)
	for i, id := range ids[:min(len(ids), len(asked))] {
		d, other := asked[i], w.byID[id]
		switch isWanted := w.dirs[d.dir] == d; {
		case !isWanted:
			if id != 0 && other == nil {
				w.unwanted = append(w.unwanted, id)
			}
		case id == 0 && isFull:
		case id == 0, other != nil && other != d.dir && other.hasName():
			delete(w.dirs, d.dir) // its next lookup asks again
		default:
			if other != d.dir {
				delete(w.dirs, other)
			}
			if d.missed != 0 {
				w.gaps = append(w.gaps, gap{d.dir, d.missed})
			}
			d.id, d.began, d.missed, w.byID[id] = id, reply.Attr.Mtime.Nano(), 0, d.dir
		}
	}
}

// dir returns the directory with a watch, or nil.
func (w *watches) dir(id wire.WatchID) *node {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.byID[id]
}

// noteFetched follows the replay of the changes up to a time of the host's. lost are the watches that
// the host has ended, and hasOverflowed says that it has dropped changes.
func (w *watches) noteFetched(until int64, lost []wire.WatchID, hasOverflowed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range lost {
		if dir := w.byID[id]; dir != nil {
			w.renew(w.dirs[dir])
		}
	}
	if hasOverflowed {
		for _, dir := range slices.Collect(maps.Values(w.byID)) {
			w.renew(w.dirs[dir]) // the end of its watch may be among the dropped
		}
	}
	w.fetched = until
}

func (w *watches) takeGaps() (gaps []gap) {
	w.mu.Lock()
	defer w.mu.Unlock()
	gaps, w.gaps = w.gaps, nil
	return gaps
}

// needsRoom reports whether makeRoom may have anything to do.
func (w *watches) needsRoom() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.isCrowded = w.isCrowded && len(w.byID) < len(w.dirs)
	return w.isCrowded
}

// makeRoom gives the watches that no process listens to, to the directories that have a listener and no watch.
func (w *watches) makeRoom(l listeners) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var spare, needy []*watch
	for dir, d := range w.dirs {
		if isHeard := l.hear(dir); isHeard && d.id == 0 {
			needy = append(needy, d)
		} else if !isHeard && d.id != 0 {
			spare = append(spare, d)
		}
	}
	for i, d := range needy {
		if i < len(spare) {
			w.release(spare[i])
		}
		w.renew(d)
	}
}
