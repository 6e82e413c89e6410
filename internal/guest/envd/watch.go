package envd

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/inotify"
)

type fileEvent struct {
	Name  string `json:"name"`
	Type  string `json:"type"`
	Entry *entry `json:"entry,omitempty"`
}

type watchReply struct {
	Start     *none      `json:"start,omitempty"`
	Event     *fileEvent `json:"filesystem,omitempty"`
	KeepAlive *none      `json:"keepalive,omitempty"`
}

type watcherID struct {
	ID string `json:"watcherId"`
}

type fileEvents struct {
	Events []fileEvent `json:"events,omitempty"`
}

var eventTypes = []struct {
	mask uint32
	name string
}{
	{unix.IN_CREATE | unix.IN_MOVED_TO, "EVENT_TYPE_CREATE"}, {unix.IN_MODIFY, "EVENT_TYPE_WRITE"}, {unix.IN_DELETE, "EVENT_TYPE_REMOVE"},
	{unix.IN_MOVED_FROM, "EVENT_TYPE_RENAME"}, {unix.IN_ATTRIB, "EVENT_TYPE_CHMOD"},
}

// maxPending bounds the events that wait for a caller.
const maxPending = 16384

// watcher gathers the changes in a directory as they happen, so that it watches a new folder at once.
type watcher struct {
	pathRequest
	queue *inotify.Queue
	// news has a value while there may be something pending.
	news chan struct{}

	mu      sync.Mutex
	dirs    map[inotify.ID]string // below Path
	pending []fileEvent
	hasLost bool
}

func (s *Server) offerWatches() {
	const service = "/filesystem.Filesystem/"
	streaming(s, service+"WatchDir", watchDir)
	unary(s, service+"CreateWatcher", func(who caller, r *pathRequest) (watcherID, error) {
		w, err := newWatcher(who, *r)
		if err != nil {
			return watcherID{}, err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		id := rand.Text()
		s.watchers[id] = w
		return watcherID{id}, nil
	})
	unary(s, service+"GetWatcherEvents", func(_ caller, r *watcherID) (all fileEvents, err error) {
		s.mu.Lock()
		w := s.watchers[r.ID]
		s.mu.Unlock()
		if w == nil {
			return all, missing("there is no such watcher")
		}
		all.Events, err = w.take()
		return all, err
	})
	unary(s, service+"RemoveWatcher", func(_ caller, r *watcherID) (none, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		w := s.watchers[r.ID]
		if w == nil {
			return none{}, missing("there is no such watcher")
		}
		delete(s.watchers, r.ID)
		return none{}, w.queue.Close()
	})
}

func watchDir(ctx context.Context, who caller, r *pathRequest, send func(*watchReply) error) error {
	w, err := newWatcher(who, *r)
	if err != nil {
		return err
	}
	defer w.queue.Close()
	for err = send(&watchReply{Start: &none{}}); err == nil; {
		select {
		case <-w.news:
			var events []fileEvent
			events, err = w.take()
			for i := 0; i < len(events) && err == nil; i++ {
				err = send(&watchReply{Event: &events[i]})
			}
		case <-time.After(keepAlive):
			err = send(&watchReply{KeepAlive: &none{}})
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func newWatcher(who caller, r pathRequest) (_ *watcher, err error) {
	r.Path = who.absolute(r.Path)
	w := &watcher{pathRequest: r, news: make(chan struct{}, 1), dirs: map[inotify.ID]string{}}
	if w.queue, err = inotify.Open(); err != nil {
		return nil, err
	}
	if err := w.add(".", false); err != nil {
		return nil, errors.Join(err, w.queue.Close())
	}
	go func() {
		for w.queue.Wait() {
			w.mu.Lock()
			w.gather()
			w.mu.Unlock()
			select {
			case w.news <- struct{}{}:
			default:
			}
		}
	}()
	return w, nil
}

// add watches a folder. What a new one has already is reported as created and written.
func (w *watcher) add(dir string, isNew bool) error {
	top := path.Join(w.Path, dir) + "/"
	return filepath.WalkDir(top, func(name string, found fs.DirEntry, err error) error {
		if err != nil && name == top {
			return err
		}
		below, _ := filepath.Rel(w.Path, name)
		if isNew && name != top {
			w.report(below, unix.IN_CREATE)
			if info, err := os.Lstat(name); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
				w.report(below, unix.IN_MODIFY)
			}
		}
		if err != nil || !found.IsDir() {
			return nil //nolint:nilerr // it has gone again
		}
		id, err := w.queue.Add(name)
		if w.dirs[id] = below; err == nil && !w.Recursive {
			return fs.SkipAll
		}
		return err
	})
}

func (w *watcher) gather() {
	for _, event := range w.queue.Take() {
		name := path.Join(w.dirs[event.Dir], event.Name)
		if w.hasLost = w.hasLost || event.Is(unix.IN_Q_OVERFLOW); event.Name != "" {
			w.report(name, event.Mask)
		}
		if w.Recursive && event.Is(unix.IN_ISDIR) && event.Is(unix.IN_CREATE|unix.IN_MOVED_TO) {
			w.hasLost = inotify.IsLimit(w.add(name, true)) || w.hasLost
		}
	}
}

func (w *watcher) report(name string, mask uint32) {
	for _, kind := range eventTypes {
		if mask&kind.mask == 0 {
			continue
		}
		if len(w.pending) == maxPending {
			w.hasLost = true
			return
		}
		event := fileEvent{Name: name, Type: kind.name}
		if w.IncludeEntry {
			if e, gone := (owners{}).describe(path.Join(w.Path, name)); gone == nil {
				event.Entry = &e
			}
		}
		w.pending = append(w.pending, event)
	}
}

// take returns every event up to now.
func (w *watcher) take() ([]fileEvent, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.gather()
	events, hasLost := w.pending, w.hasLost
	if w.pending, w.hasLost = nil, false; hasLost {
		return nil, connect.NewError(connect.CodeDataLoss, errors.New("there were too many changes to keep; list the directory again"))
	}
	return events, nil
}
