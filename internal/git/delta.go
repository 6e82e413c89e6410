package git

import (
	"bytes"

	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// smallDelta returns a delta from base to data that is under half the size of data, or nil.
func smallDelta(base, data []byte) []byte {
	// The search takes seconds and ten times the file's size where it finds nothing.
	if len(data) > 1<<20 && !resembles(base, data) {
		return nil
	}
	if delta := packfile.DiffDelta(base, data); len(delta) < len(data)/2 {
		return delta
	}
	return nil
}

// resembles reports whether base has a quarter of some evenly spaced samples of data.
func resembles(base, data []byte) bool {
	const samples, size = 16, 32
	found := 0
	for i := range samples {
		if bytes.Contains(base, data[i*(len(data)/samples):][:size]) {
			found++
		}
	}
	return found >= samples/4
}
