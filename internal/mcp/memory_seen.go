package mcp

import (
	"math"
	"sync"

	"github.com/sandbox/sandbox/internal/memory"
)

// seenNotes is the version of each note that the client has last read or written.
type seenNotes struct {
	mu     sync.Mutex
	byPath map[string]reading
}

// reading is how far the client has come in a note that may take several calls.
type reading struct {
	version memory.Version
	lines   int // from the start, without a gap
	whole   bool
}

// read records that the client was shown the lines from first to before next.
func (s *seenNotes) read(path string, version memory.Version, first, next, total int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.byPath[path]
	if r.version != version {
		r = reading{version: version}
	}
	if first <= r.lines+1 {
		r.lines = max(r.lines, next-1)
	}
	if r.whole = r.lines >= total; s.byPath == nil {
		s.byPath = map[string]reading{}
	}
	s.byPath[path] = r
}

// set records that the client knows all of a version.
func (s *seenNotes) set(path string, version memory.Version) {
	s.read(path, version, 1, math.MaxInt, 0)
}

// version is zero unless the client has seen the whole note.
func (s *seenNotes) version(path string) memory.Version {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.byPath[path]; r.whole {
		return r.version
	}
	return memory.Version{}
}
