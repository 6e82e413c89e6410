package folder

import (
	"context"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/inotify"
	"github.com/sandbox/sandbox/internal/safefs"
	"github.com/sandbox/sandbox/internal/wire"
)

// maxQueued bounds, in bytes, the changes that wait for a guest. Beyond it the guest has to compare listings.
const maxQueued = 128 << 10

// announce tells the guest whenever there are new changes, until ctx ends.
func (w *watches) announce(ctx context.Context, stream *wire.FileStream) {
	defer w.close()
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.changed:
			if stream.SendChanged() != nil {
				return
			}
		}
	}
}

// fetch answers wire.OpChanges.
func (s *server) fetch(reply *wire.FileReply) {
	w := &s.watches
	w.mu.Lock()
	defer w.mu.Unlock()
	reply.Attr.Mtime = fileClock()
	s.collect()
	reply.Data, w.queue, w.last = w.queue, nil, wire.Change{}
}

// answerUnheard is answer that keeps the request's own events from the guest, whose kernel has reported them.
// The host's kernel queues an event before the system call returns, so they are those between two reads.
func (s *server) answerUnheard(r wire.FileRequest) wire.FileReply {
	switch r.Op {
	case wire.OpSetAttr, wire.OpCreate, wire.OpWrite, wire.OpClose, wire.OpMake, wire.OpLink, wire.OpRename, wire.OpRemove:
	default:
		return s.answer(r)
	}
	w := &s.watches
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.dirs) == 0 {
		return s.answer(r)
	}
	own := []string{path.Base(r.Path)}
	if f := s.handles[r.Handle]; f != nil {
		name, _ := safefs.RealPath(f)
		own[0] = path.Base(name)
	}
	if r.Op == wire.OpLink || r.Op == wire.OpRename {
		own = append(own, path.Base(string(r.Data)))
	}
	s.collect()
	defer s.collect(own...)
	return s.answer(r)
}

// collect queues the kernel's events, but for those about the names in own. It is called with the lock held.
func (s *server) collect(own ...string) {
	w := &s.watches
	if w.events == nil {
		return
	}
	events, isChecked := w.take(), map[inotify.ID]bool{}
	isFound := func(dir *watchedDir) bool {
		if s.isInPlace(dir) {
			return true
		}
		events = append(events, w.take()...) // it may have been renamed this instant
		clear(isChecked)
		return s.isInPlace(dir)
	}
	for i := 0; i < len(events); i++ {
		e := events[i]
		dir := w.dirs[e.Dir]
		switch {
		case e.Is(unix.IN_Q_OVERFLOW):
			w.overflow()
		case dir == nil:
		case e.Is(unix.IN_IGNORED):
			w.lose(e.Dir)
		case e.Name == "", s.hides(e.Name), slices.Contains(own, e.Name):
		case !isChecked[e.Dir] && !isFound(dir):
			w.lose(e.Dir)
		default:
			isChecked[e.Dir] = true
			w.add(wire.Change{ChangeHead: wire.ChangeHead{Dir: wire.WatchID(e.Dir), Mask: e.Mask, Cookie: e.Cookie}, Name: e.Name})
		}
	}
}

func (w *watches) take() []inotify.Event {
	events := w.events.Take()
	for _, e := range events {
		w.followRename(e)
	}
	return events
}

// followRename updates the paths at and below a directory that has been renamed within the watched ones.
func (w *watches) followRename(e inotify.Event) {
	parent := w.dirs[e.Dir]
	if parent == nil || !e.Is(unix.IN_ISDIR) || !e.Is(unix.IN_MOVE) {
		return
	}
	to := path.Join(parent.path, e.Name)
	if e.Is(unix.IN_MOVED_FROM) {
		w.leaving.cookie, w.leaving.path = e.Cookie, to
		return
	}
	if e.Cookie != w.leaving.cookie {
		return
	}
	for _, dir := range w.dirs {
		if rest, ok := strings.CutPrefix(dir.path, w.leaving.path); ok && (rest == "" || rest[0] == '/') && len(to)+len(rest) < unix.PathMax {
			dir.path = to + rest
		}
	}
}

func (s *server) isInPlace(dir *watchedDir) bool {
	f, _, err := s.find(wire.FileRequest{FileArgs: wire.FileArgs{ID: dir.id}, Path: dir.path}, reading)
	if err == nil {
		_ = f.Close()
	}
	return err == nil
}

// lose ends a watch, and tells the guest.
func (w *watches) lose(id inotify.ID) {
	w.remove(id)
	w.add(wire.Change{ChangeHead: wire.ChangeHead{Dir: wire.WatchID(id), Mask: unix.IN_IGNORED}})
}

func (w *watches) add(c wire.Change) {
	switch {
	case c == w.last, w.last.Mask == unix.IN_Q_OVERFLOW:
	case len(w.queue) > maxQueued:
		w.overflow()
	default:
		w.append(c)
	}
}

// overflow is the last change until the guest fetches them.
func (w *watches) overflow() {
	if w.last.Mask != unix.IN_Q_OVERFLOW {
		w.append(wire.Change{ChangeHead: wire.ChangeHead{Mask: unix.IN_Q_OVERFLOW}})
	}
}

func (w *watches) append(c wire.Change) {
	if len(w.queue) == 0 {
		select {
		case w.changed <- struct{}{}:
		default:
		}
	}
	w.queue, w.last = wire.AppendChange(w.queue, c), c
}
