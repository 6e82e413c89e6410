package folderfs

import (
	"context"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

const (
	// pinTime is how long a system call may take from an ESTALE to the end of its second try.
	pinTime = 5 * time.Second
	// pinsPerRetry allows for a path with links, each of which the kernel may look up twice.
	pinsPerRetry = 8
	// maxPins bounds the handles that pins take.
	maxPins = 256
)

// pins keep a system call from failing because its file is replaced. The kernel looks a name up
// and then uses the file, in two requests. If the second gets ESTALE it starts again, but only once.
// So in that second try the host keeps the file open from the lookup on, and the call gets the file
// that it has found, whatever becomes of the name.
type pins struct {
	mu       sync.Mutex
	retrying map[uint32]*retry // by thread
	all      []*pin            // oldest first
}

type retry struct {
	since time.Time
	left  int
}

// pin is a handle that was opened with O_PATH.
type pin struct {
	node    *node
	session *session
	handle  uint64
}

// noteStale records that a thread's request has failed with ESTALE.
func (p *pins) noteStale(thread uint32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.retrying, func(_ uint32, r *retry) bool { return time.Since(r.since) > pinTime })
	p.retrying[thread] = &retry{time.Now(), pinsPerRetry}
}

// retryOf returns the second try that a request may belong to, or nil.
func (p *pins) retryOf(ctx context.Context) *retry {
	caller, ok := fuse.FromContext(ctx)
	if !ok {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if r := p.retrying[caller.Pid]; r != nil && r.left > 0 && time.Since(r.since) <= pinTime {
		return r
	}
	return nil
}

// openPin returns the attributes of the file at a path, and a pin that has no node yet.
func (f *filesystem) openPin(path string) (*pin, wire.FileReply, syscall.Errno) {
	var opened pin
	reply, errno := f.host.do(func(s *session) (wire.FileReply, syscall.Errno) {
		opened.session = s
		return s.ask(wire.FileRequest{FileArgs: wire.FileArgs{Op: wire.OpOpen, Flags: unix.O_PATH}, Path: path}, nil)
	})
	opened.handle = reply.Value
	return &opened, reply, errno
}

// keep gives n the pin for pinTime.
func (p *pins) keep(n *node, opened *pin, r *retry) {
	opened.node = n
	n.pin.Store(opened)
	time.AfterFunc(pinTime, func() { p.drop(opened) })
	p.mu.Lock()
	defer p.mu.Unlock()
	r.left--
	if p.all = append(p.all, opened); len(p.all) > maxPins {
		go p.drop(p.all[len(p.all)-maxPins-1])
	}
}

func (p *pins) drop(old *pin) {
	p.mu.Lock()
	at := slices.Index(p.all, old)
	if at >= 0 {
		p.all = slices.Delete(p.all, at, at+1)
	}
	p.mu.Unlock()
	if at >= 0 {
		old.node.pin.CompareAndSwap(old, nil)
		_, _ = old.session.ask(wire.FileRequest{FileArgs: wire.FileArgs{Op: wire.OpClose, Handle: old.handle}}, nil)
	}
}
