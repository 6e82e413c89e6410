package git

import (
	"crypto/sha1"
	"errors"
	"io"
	"io/fs"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// Bundle is the bytes of a git bundle. It reads from the repository's packs without copying
// them, so it must be closed before the repository is.
type Bundle struct {
	*io.SectionReader
	content *spliced
}

// Close frees the bundle's space. A read that comes later fails.
func (b *Bundle) Close() error {
	b.content.mu.Lock()
	defer b.content.mu.Unlock()
	own := b.content.own
	if b.content.own, b.content.parts = nil, nil; own == nil {
		return nil
	}
	return unix.Munmap(own)
}

// borrowedRange is a part of an existing pack that belongs at an offset of a packWriter's
// file.
type borrowedRange struct {
	at   int64
	data []byte
}

// spliced reads slices as if they were one.
type spliced struct {
	mu    sync.RWMutex
	own   []byte // the mapped file that has whatever was not borrowed
	parts [][]byte
	ends  []int64
}

func (s *spliced) append(part []byte) {
	if len(part) > 0 {
		s.parts, s.ends = append(s.parts, part), append(s.ends, s.size()+int64(len(part)))
	}
}

func (s *spliced) size() int64 {
	if len(s.ends) == 0 {
		return 0
	}
	return s.ends[len(s.ends)-1]
}

func (s *spliced) ReadAt(p []byte, offset int64) (n int, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.parts == nil {
		return 0, fs.ErrClosed
	}
	for i, _ := slices.BinarySearch(s.ends, offset+1); n < len(p); i++ {
		if i == len(s.parts) {
			return n, io.EOF
		}
		left := s.ends[i] - offset - int64(n)
		n += copy(p[n:], s.parts[i][int64(len(s.parts[i]))-left:])
	}
	return n, nil
}

// splice is finish for a packWriter that borrows.
func (w *packWriter) splice() (*Bundle, error) {
	own, err := w.mapCounted()
	if err != nil {
		return nil, err
	}
	s := &spliced{own: own, parts: make([][]byte, 0, 2*len(w.borrowed)+2), ends: make([]int64, 0, 2*len(w.borrowed)+2)}
	var at int64
	for _, l := range append(w.borrowed, borrowedRange{at: int64(len(own))}) {
		s.append(own[at:l.at])
		s.append(l.data)
		at = l.at
	}
	sum := sha1.New()
	if _, err := io.Copy(sum, io.NewSectionReader(s, w.start, w.size)); err != nil {
		return nil, errors.Join(err, unix.Munmap(own))
	}
	s.append(sum.Sum(nil))
	return &Bundle{io.NewSectionReader(s, 0, s.size()), s}, nil
}
