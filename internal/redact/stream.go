package redact

import (
	"bytes"
	"io"
	"slices"
)

// A Reader holds back the end of what it has read only if that is at least this long
// a prefix of a value. A shorter prefix could well be the end of a message whose
// sender is waiting for an answer. An encoding such as hex needs more bytes to be
// as unlikely as the value itself.
const (
	minHeldPlain   = 4
	minHeldEncoded = 8
)

// Reader returns r with values overwritten as by Stars, and calls atEnd, if set, when
// r has ended. If r splits a value within its first few bytes, those bytes pass
// through and the rest is hidden.
func (s *Set) Reader(r io.Reader, atEnd func()) io.Reader {
	return &reader{set: s, from: r, atEnd: atEnd}
}

// unfinished returns the length of the longest suffix of text that could begin a
// value, and of the longest one that must be held back.
func (s *Set) unfinished(text []byte) (longest, held int) {
	for _, f := range s.forms {
		tail := text[max(0, len(text)-len(f.text)+1):]
		for !bytes.HasPrefix(f.text, tail) {
			tail = tail[1:]
			if next := bytes.IndexByte(tail, f.text[0]); next >= 0 {
				tail = tail[next:]
			} else {
				tail = nil
			}
		}
		if longest = max(longest, len(tail)); len(tail) >= f.minHeld {
			held = max(held, len(tail))
		}
	}
	return longest, held
}

type reader struct {
	set   *Set
	from  io.Reader
	atEnd func()
	err   error

	// text is the input that a value could still be found in, and out is its masked copy.
	// out[next:ready] may be read, and the rest is held back.
	text, out   []byte
	next, ready int
	// kept is how much of the end of text the next read could complete into a value.
	kept int
}

func (r *reader) Read(p []byte) (int, error) {
	for r.next == r.ready && r.err == nil && len(p) > 0 {
		r.fill(len(p))
	}
	n := copy(p, r.out[r.next:r.ready])
	if r.next += n; r.next < r.ready {
		return n, nil
	}
	return n, r.err
}

func (r *reader) fill(size int) {
	kept := r.kept
	done := len(r.text) - kept
	r.text, r.out, r.next = slices.Delete(r.text, 0, done), slices.Delete(r.out, 0, done), r.next-done

	r.text = slices.Grow(r.text, size)
	var n int
	n, r.err = r.from.Read(r.text[kept : kept+size])
	r.text = r.text[:kept+n]
	r.out = append(r.out, r.text[kept:]...)
	r.set.star(r.out, r.text)

	var held int
	r.kept, held = r.set.unfinished(r.text)
	if r.ready = len(r.out); r.err == nil {
		r.ready = max(r.next, len(r.out)-held)
	}
	if r.err != nil && r.atEnd != nil {
		r.atEnd()
	}
}
