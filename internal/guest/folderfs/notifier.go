package folderfs

import (
	"log"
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
	for {
		select {
		case <-s.lost:
			return
		case <-s.replaced:
			return
		case <-s.changed:
			n.fetch(s)
		case <-w.wake:
		}
		if w.needsRoom() && time.Now().After(n.rested) {
			n.search()
			w.makeRoom(n.listeners)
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
	if len(n.listeners) == 0 && len(events) > 0 {
		n.search()
	}
	if len(n.listeners) > 0 {
		if n.replay(events); time.Since(n.searched) > listenerTrust {
			n.search()
		}
	}
	w.noteFetched(reply.Attr.Mtime.Nano(), lost, hasOverflowed)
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
			events = append(events, gap.dir.missedSince(gap.missed)...)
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
