package machine

import (
	"io"
	"strings"
	"sync"
)

const (
	tailBytes = 4 << 10
	tailLines = 20
)

// tail keeps the end of what is written to it, and passes everything on.
type tail struct {
	next io.Writer // may be nil

	mu  sync.Mutex
	end []byte
}

// Write never fails, so that a full disk under next cannot stall the guest.
func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.end = append(t.end, p...)
	t.end = t.end[max(0, len(t.end)-tailBytes):]
	if t.next != nil {
		_, _ = t.next.Write(p)
	}
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	lines := strings.SplitAfter(string(t.end), "\n")
	return strings.Join(lines[max(0, len(lines)-tailLines-1):], "")
}
