package folderfs

import (
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/wire"
)

// lookaheadAfter is how many names are found one by one before the rest are fetched together.
const lookaheadAfter = 2

// moment is when the host was asked something.
type moment struct {
	time    time.Time
	changes uint64
}

func (f *filesystem) now() moment { return moment{time.Now(), f.changes.Load()} }

// isRecent reports whether an answer from m may still be given to the kernel.
func (f *filesystem) isRecent(m moment) bool {
	return m.changes == f.changes.Load() && time.Since(m.time) < shortLease
}

// lookahead saves the trips of a program that goes through a directory's files without listing
// it, as `git status` and `make` do.
type lookahead struct {
	mu    sync.Mutex
	since moment
	found int // names that the host has found since then
	attrs map[string]wire.Attr
}

// take returns the attributes of name in dir, if they have been fetched or that now pays.
func (l *lookahead) take(dir *node, name string) (wire.Attr, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !dir.fs.isRecent(l.since) {
		l.since, l.found, l.attrs = dir.fs.now(), 0, nil
	}
	if l.attrs == nil && l.found >= lookaheadAfter {
		l.fetch(dir)
	}
	a, ok := l.attrs[name]
	return a, ok && dir.fs.isRecent(l.since)
}

// fetch takes only the first batch of a listing, which bounds the cost of a wrong guess.
func (l *lookahead) fetch(dir *node) {
	l.since, l.attrs = dir.fs.now(), map[string]wire.Attr{}
	entries, _, _ := dir.list(0)
	for _, e := range entries {
		l.attrs[e.Name] = e.Attr
	}
	time.AfterFunc(shortLease, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.attrs = nil
	})
}

func (l *lookahead) noteFound() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.found++
}
