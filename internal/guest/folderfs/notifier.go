package folderfs

import (
	"log"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

const (
	// listenerTrust is how long changes are replayed for listeners that may have gone.
	listenerTrust = 10 * time.Second
	// searchPause is the time between two searches for listeners, as a multiple of what one takes.
	searchPause = 20
	// manyEvents is how many events take longer to replay than a search for listeners does.
	manyEvents = 16
)

// notifier brings the host's changes to the guest's inotify watchers. It sleeps until the host has some.
type notifier struct {
	fs *filesystem
	// running is held by the one call of run that is at work.
	running sync.Mutex

	listeners listeners
	// searched is when the last search for listeners ended, and rested when the next may begin.
	searched, rested time.Time
	warnOfFailure    sync.Once
}

// run returns once s has ended.
func (n *notifier) run(s *session) {
	n.running.Lock()
	defer n.running.Unlock()
	w := n.fs.watches
	w.moveTo(s, n.fs.root)
	for nextRoom := time.Now(); ; {
		select {
		case <-s.lost:
			return
		case <-s.replaced:
			return
		case <-s.changed:
			n.fetch(s)
		case <-w.wake:
		}
		if began := time.Now(); began.After(nextRoom) && w.needsRoom() {
			n.search()
			w.makeRoom(n.listeners)
			nextRoom = began.Add(searchPause * time.Since(began))
		}
		w.flush()
		n.closeGaps()
	}
}

func (n *notifier) search() {
	began := time.Now()
	n.listeners = findListeners(n.fs.device)
	n.searched = time.Now()
	n.rested = n.searched.Add(min(searchPause*n.searched.Sub(began), time.Second))
}

// fetch replays the changes that the host has, unless nobody listens.
func (n *notifier) fetch(s *session) {
	if len(n.listeners) == 0 {
		time.Sleep(time.Until(n.rested)) // a busy host must not keep the guest searching
	}
	w := n.fs.watches
	reply, errno := s.ask(wire.FileRequest{FileArgs: wire.FileArgs{Op: wire.OpChanges}}, nil)
	changes, err := wire.ParseChanges(reply.Data)
	if errno != 0 || err != nil || len(changes) == 0 {
		return
	}
	w.flush() // so that every ID is known
	var events []event
	var lost []wire.WatchID
	hasOverflowed := false
	for _, c := range changes {
		switch dir := w.dir(c.Dir); {
		case c.Mask&unix.IN_Q_OVERFLOW != 0:
			hasOverflowed = true
		case c.Mask&unix.IN_IGNORED != 0:
			lost = append(lost, c.Dir)
		case dir != nil:
			events = append(events, event{place{dir, c.Name}, c.Mask, c.Cookie})
		}
	}
	if events = withoutRepeats(events); len(events) > manyEvents || len(events) > 0 && len(n.listeners) == 0 {
		n.search()
		events = n.listeners.filter(events)
	}
	if n.replay(events); len(events) > 0 && time.Since(n.searched) > listenerTrust {
		n.search()
	}
	w.noteFetched(reply.Attr.Mtime.Nano(), lost, hasOverflowed)
}

// withoutRepeats keeps the first of the same changes to one file. All have happened by now, so a watcher sees the last.
func withoutRepeats(events []event) []event {
	const inPlace = unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE
	seen := map[place]uint32{}
	return slices.DeleteFunc(events, func(e event) bool {
		if e.mask&inPlace == 0 {
			delete(seen, e.place)
			return false
		}
		isRepeat := seen[e.place]&e.mask&inPlace != 0
		seen[e.place] |= e.mask
		return isRepeat
	})
}

// closeGaps makes up for the changes that the host could not report, as during a suspend.
func (n *notifier) closeGaps() {
	gaps := n.fs.watches.takeGaps()
	if len(gaps) == 0 {
		return
	}
	n.search()
	var events []event
	for _, gap := range gaps {
		if n.listeners.hear(gap.dir) {
			events = append(events, gap.dir.missedSince(gap.since)...)
		}
	}
	n.replay(events)
}

func (n *notifier) replay(events []event) {
	if len(events) == 0 {
		return
	}
	if err := n.fs.replay(events); err != nil {
		n.warnOfFailure.Do(func() { log.Printf("watchers in %s miss the host's changes: %v", n.fs.dir, err) })
	}
}
