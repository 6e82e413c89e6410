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
	// pathsPerRetry allows for a path that leads through links.
	pathsPerRetry = 8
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

// retry is a thread's second try. While other threads look up a name that keeps changing, the kernel
// repeats its own lookup any number of times, and uses only the last answer.
type retry struct {
	since  time.Time
	latest map[string]*pin // by path
}

// pin is a handle that was opened with O_PATH. It belongs to a file and not to a node, since
// lookups that cross may each make a node, of which go-fuse keeps one.
type pin struct {
	file    wire.FileID
	session *session
	handle  uint64
}

// noteStale records that a thread's request has failed with ESTALE.
func (p *pins) noteStale(thread uint32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if earlier := p.retrying[thread]; earlier != nil {
		for _, old := range earlier.latest {
			p.drop(old)
		}
	}
	maps.DeleteFunc(p.retrying, func(_ uint32, r *retry) bool { return time.Since(r.since) > pinTime })
	p.retrying[thread] = &retry{time.Now(), map[string]*pin{}}
}

// retryOf returns the second try that a lookup of path may belong to, or nil.
func (p *pins) retryOf(ctx context.Context, path string) *retry {
	caller, ok := fuse.FromContext(ctx)
	if !ok {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if r := p.retrying[caller.Pid]; r != nil && time.Since(r.since) <= pinTime && (r.latest[path] != nil || len(r.latest) < pathsPerRetry) {
		return r
	}
	return nil
}

// pin returns the attributes of the file at a path, and holds the file for r, for at most pinTime.
// It fails for a directory.
func (f *filesystem) pin(path string, r *retry) (wire.Attr, syscall.Errno) {
	var opened pin
	reply, errno := f.host.do(func(s *session) (wire.FileReply, syscall.Errno) {
		opened.session = s
		return s.ask(wire.FileRequest{FileArgs: wire.FileArgs{Op: wire.OpOpen, Flags: unix.O_PATH}, Path: path}, nil)
	})
	if errno == 0 {
		opened.file, opened.handle = reply.Attr.ID, reply.Value
		f.pins.keep(&opened, path, r)
	}
	return reply.Attr, errno
}

func (p *pins) keep(opened *pin, path string, r *retry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drop(r.latest[path])
	r.latest[path] = opened
	if p.all = append(p.all, opened); len(p.all) > maxPins {
		p.drop(p.all[0])
	}
	time.AfterFunc(pinTime, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.drop(opened)
	})
}

// on returns the pins that hold a file.
func (p *pins) on(file wire.FileID) (found []*pin) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, held := range p.all {
		if held.file == file {
			found = append(found, held)
		}
	}
	return found
}

// drop closes a pin, if it is still held. It is called with p.mu held.
func (p *pins) drop(old *pin) {
	if at := slices.Index(p.all, old); at >= 0 {
		p.all = slices.Delete(p.all, at, at+1)
		go func() {
			_, _ = old.session.ask(wire.FileRequest{FileArgs: wire.FileArgs{Op: wire.OpClose, Handle: old.handle}}, nil)
		}()
	}
}
