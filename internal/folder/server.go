package folder

import (
	"context"
	"errors"
	"log"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/safefs"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

// server answers for one Mount during one call of wire.ShareFolder.
type server struct {
	mount       spec.Mount
	root        *os.Root
	device      uint64 // of root
	refusedGit  func()
	cannotWatch func(why string)
	// only is the name in root of a file that is shared without its folder.
	only string

	handles    map[uint64]*os.File
	lastHandle uint64
	locks      map[uint64]wire.Locks // by handle
	lockCount  int
	buffer     []byte
	watches    watches
}

// scratch returns size bytes, which are valid until the next request.
func (s *server) scratch(size int) []byte {
	s.buffer = slices.Grow(s.buffer[:0], size)
	return s.buffer[:size]
}

// Share offers m to a guest, and serves its requests until ctx ends or the call fails. It
// calls mounted once the guest reports that the folder is mounted.
func Share(ctx context.Context, guest wire.Opener, m spec.Mount, logger *log.Logger, mounted func()) error {
	dir, only := m.Host, ForGuest(m).File
	if m.IsFile {
		dir = filepath.Dir(dir)
		if _, err := os.Lstat(m.Host); err != nil {
			return err
		}
	}
	root, err := safefs.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	info, err := root.Stat(".")
	if err != nil {
		return err
	}
	s := &server{
		mount: m, root: root, device: info.Sys().(*syscall.Stat_t).Dev,
		only: only, handles: map[uint64]*os.File{}, locks: map[uint64]wire.Locks{},
		refusedGit: sync.OnceFunc(func() {
			logger.Printf("refusing writes to .git in %s; mounting it with :git allows them", m.Guest)
		}),
		watches: watches{changed: make(chan struct{}, 1)},
	}
	var warning sync.Once
	s.cannotWatch = func(why string) {
		warning.Do(func() { logger.Printf("watchers in %s miss the host's changes, since %s", m.Guest, why) })
	}
	_, err = wire.ShareFolder.Converse(ctx, guest, ForGuest(m), func(call *wire.Stream) (wire.None, error) {
		return wire.None{}, s.serve(ctx, call, mounted)
	})
	return err
}

// serve takes one request at a time. That bounds its memory to a few frames, and
// costs little, since the trip to the guest is far slower than the work.
func (s *server) serve(ctx context.Context, call *wire.Stream, mounted func()) error {
	defer func() {
		for handle := range s.handles {
			_ = s.release(handle)
		}
	}()
	defer s.watches.close()
	stream := &wire.FileStream{Stream: call}
	announcing, stop := context.WithCancel(ctx)
	defer stop()
	go s.watches.announce(announcing, stream)
	for {
		request, err := stream.ReceiveRequest()
		// Hanging up closes only our half of a stream, and a guest can go on sending.
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			return err
		}
		if request.Op == wire.OpMounted {
			mounted()
		}
		if err := stream.SendReply(s.answerUnheard(request)); err != nil {
			return err
		}
	}
}

func (s *server) answer(r wire.FileRequest) (reply wire.FileReply) {
	var err error
	switch r.Op {
	case wire.OpMounted:
	case wire.OpStat:
		err = s.inspect(r, &reply, func(*os.File) error { return nil })
	case wire.OpReadlink:
		err = s.inspect(r, &reply, func(f *os.File) error { return s.readlink(f, &reply) })
	case wire.OpList:
		err = s.inspect(r, &reply, func(f *os.File) error { return s.list(f, r.Offset, &reply) })
	case wire.OpStatFS:
		err = s.inspect(r, &reply, func(f *os.File) error { return statFS(f, &reply) })
	case wire.OpSync:
		err = s.sync(r, &reply)
	case wire.OpSetAttr:
		err = s.setAttr(r, &reply)
	case wire.OpOpen:
		err = s.addHandle(&reply, func() (*os.File, error) { return s.open(r) })
	case wire.OpCreate:
		err = s.addHandle(&reply, func() (*os.File, error) { return s.create(r) })
	case wire.OpRead:
		err = s.read(r, &reply)
	case wire.OpWrite:
		err = s.write(r, &reply)
	case wire.OpClose:
		err = s.release(r.Handle)
	case wire.OpMake:
		err = s.make(r, &reply)
	case wire.OpLink:
		err = s.link(r, &reply)
	case wire.OpRename:
		err = s.rename(r)
	case wire.OpRemove:
		err = s.remove(r)
	case wire.OpCheck:
		err = s.check(r.Data, &reply)
	case wire.OpLock:
		err = s.lock(r, &reply)
	case wire.OpWatch:
		err = s.watch(r.Data, &reply)
	case wire.OpUnwatch:
		s.watches.unwatch(r.Data)
	case wire.OpChanges:
		s.fetch(&reply)
	default:
		err = unix.ENOSYS
	}
	if err == nil {
		return reply
	}
	errno, ok := errors.AsType[syscall.Errno](err)
	if !ok {
		errno = unix.EACCES // os.Root has refused a path that leaves the folder
	}
	return wire.FileReply{FileResult: wire.FileResult{Errno: uint32(errno)}}
}

// openHandles counts the files that this process has open for its guest.
var openHandles atomic.Int64

// maxHandles limits openHandles, so that the supervisor keeps enough descriptors to stop.
var maxHandles = sync.OnceValue(func() int64 {
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	return int64(min(limit.Cur/2, 16384))
})

// addHandle gives the guest a handle for the file that open returns.
func (s *server) addHandle(reply *wire.FileReply, open func() (*os.File, error)) error {
	if openHandles.Load() >= maxHandles() {
		return unix.ENFILE
	}
	f, err := open()
	if err != nil {
		return err
	}
	if reply.Attr, err = s.stat(f, ""); err != nil {
		return errors.Join(err, f.Close())
	}
	openHandles.Add(1)
	s.lastHandle++
	s.handles[s.lastHandle], reply.Value = f, s.lastHandle
	return nil
}

func (s *server) release(handle uint64) error {
	f := s.handles[handle]
	if f == nil {
		return unix.EBADF
	}
	delete(s.handles, handle)
	s.lockCount -= len(s.locks[handle])
	delete(s.locks, handle)
	openHandles.Add(-1)
	return f.Close()
}
