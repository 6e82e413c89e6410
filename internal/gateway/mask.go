package gateway

import (
	"bytes"
	"io"
	"net/http"
	"slices"
)

const (
	// shortestMasked is the least that is unlikely to occur in a download by chance.
	shortestMasked = 8
	// shortestHeld is the least of a value's beginning that waits for what follows.
	// Any less could be the end of a message whose sender is waiting for an answer.
	shortestHeld = 4
)

// masker overwrites values with as many asterisks, so that lengths, ranges and
// WebSocket frames stay right.
type masker struct{ values [][]byte }

func (m *masker) add(value string) {
	if len(value) >= shortestMasked {
		m.values = append(m.values, []byte(value))
	}
}

// cover masks in out each value that it finds in text.
func (m *masker) cover(out, text []byte) {
	for _, value := range m.values {
		for at := 0; ; at++ {
			next := bytes.Index(text[at:], value)
			if next < 0 {
				break
			}
			at += next
			copy(out[at:], bytes.Repeat([]byte("*"), len(value)))
		}
	}
}

// unfinished returns how many bytes at the end of text could begin a value.
func (m *masker) unfinished(text []byte) (longest int) {
	for _, value := range m.values {
		for n := min(len(value)-1, len(text)); n > longest; n-- {
			if bytes.HasSuffix(text, value[:n]) {
				longest = n
			}
		}
	}
	return longest
}

func (m *masker) maskString(text string) string {
	out := []byte(text)
	m.cover(out, []byte(text))
	return string(out)
}

func (m *masker) maskHeader(header http.Header) {
	for _, values := range header {
		for i, value := range values {
			values[i] = m.maskString(value)
		}
	}
}

// reader masks r as it is read, and calls atEnd, if set, when r has ended.
func (m *masker) reader(r io.Reader, atEnd func()) io.Reader {
	return &maskingReader{masker: m, from: r, atEnd: atEnd}
}

type maskingReader struct {
	*masker
	from  io.Reader
	atEnd func()
	err   error

	// text is what a value could still be found in, and out is the same, masked.
	// Of out, [next:ready] may be read now, and the rest is held back.
	text, out   []byte
	next, ready int
}

func (r *maskingReader) Read(p []byte) (int, error) {
	for r.next == r.ready && r.err == nil && len(p) > 0 {
		r.fill(len(p))
	}
	n := copy(p, r.out[r.next:r.ready])
	if r.next += n; r.next < r.ready {
		return n, nil
	}
	return n, r.err
}

func (r *maskingReader) fill(size int) {
	kept := r.unfinished(r.text)
	done := len(r.text) - kept
	r.text, r.out, r.next = slices.Delete(r.text, 0, done), slices.Delete(r.out, 0, done), r.next-done

	r.text = slices.Grow(r.text, size)
	var n int
	n, r.err = r.from.Read(r.text[kept : kept+size])
	r.text = r.text[:kept+n]
	r.out = append(r.out, r.text[kept:]...)
	r.cover(r.out, r.text)

	r.ready = len(r.out)
	if held := r.unfinished(r.text); r.err == nil && held >= shortestHeld {
		r.ready = max(r.next, len(r.out)-held)
	}
	if r.err != nil && r.atEnd != nil {
		r.atEnd()
	}
}
