package guest

import (
	"slices"
	"sync"
)

// output keeps the end of what a process has printed, on both its streams together.
type output struct {
	limit int

	mu    sync.Mutex
	ring  []byte // grows up to limit; byte n of the output is at n % limit
	total int64
	// grown is closed at the next write. It is nil while nobody waits for one.
	grown chan struct{}
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	kept := p[max(0, len(p)-o.limit):]
	end := o.total + int64(len(p))
	if size := int(min(end, int64(o.limit))); size > len(o.ring) {
		o.ring = slices.Grow(o.ring, size-len(o.ring))[:size]
	}
	for len(kept) > 0 {
		kept = kept[copy(o.ring[(end-int64(len(kept)))%int64(o.limit):], kept):]
	}
	if o.total = end; o.grown != nil {
		close(o.grown)
		o.grown = nil
	}
	return len(p), nil
}

// since returns the output from offset on, as far as it is kept, and the offset
// at which that ends. grown is closed once there is more.
func (o *output) since(offset int64) (data []byte, end int64, grown <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	data = make([]byte, min(o.total-offset, int64(len(o.ring))))
	for rest := data; len(rest) > 0; {
		rest = rest[copy(rest, o.ring[(o.total-int64(len(rest)))%int64(o.limit):]):]
	}
	if o.grown == nil {
		o.grown = make(chan struct{})
	}
	return data, o.total, o.grown
}
