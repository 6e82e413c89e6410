package folderfs

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/nonblock"
	"github.com/sandbox/sandbox/internal/wire"
)

// workers is how many of the kernel's requests are answered at once.
const workers = 16

// What the device needs to know of FUSE's protocol, from linux/fuse.h.
const (
	opRead, opReaddir, opSetlk, opSetlkw, opReaddirPlus = 15, 28, 32, 33, 44
	opRelease, opFlush, opReleasedir                    = 18, 25, 29
	opLookup, opForget, opGetattr, opSetattr            = 1, 2, 3, 4
	opRename, opOpen                                    = 12, 14

	opcodeAt, uniqueAt, nodeAt, threadAt, readSizeAt = 4, 8, 16, 32, 56 // in a request
	errorAt                                          = 4                // in a reply
	outHeaderSize                                    = 16
	expireOnly                                       = 1
)

// A buffer is small unless it is for a file's data. The small ones have room for an extended
// attribute, which is the largest answer that the kernel asks for otherwise.
const (
	headroom                 = 4 << 10
	smallBuffer, largeBuffer = 64<<10 + headroom, wire.MaxFileData + headroom
)

var (
	smallBuffers = sync.Pool{New: func() any { return new([smallBuffer]byte) }}
	largeBuffers = sync.Pool{New: func() any { return new([largeBuffer]byte) }}
)

// device is the /dev/fuse of one mount. go-fuse's own server blocks threads in reading it, and
// waking them would be most of the cost of a request. This one waits in Go's poller.
type device struct {
	fs.ServerCallbacks // those that are not defined below are never called
	file               *os.File
	raw                syscall.RawConn
}

func mountDevice(dir string, readOnly bool) (*device, error) {
	fd, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if err := mountFUSE(fd, dir, readOnly); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	// The device can be polled only once it is mounted.
	d := &device{file: os.NewFile(uintptr(fd), "/dev/fuse")}
	d.raw, err = d.file.SyscallConn()
	return d, err
}

// mountFUSE makes only the mount read-only and not the filesystem, in which events are replayed through another.
func mountFUSE(device int, dir string, readOnly bool) error {
	config, err := unix.Fsopen("fuse", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(config)
	for _, option := range [][2]string{
		{"source", "host"}, {"subtype", "sandbox"}, {"fd", strconv.Itoa(device)}, {"rootmode", strconv.FormatInt(unix.S_IFDIR, 8)},
		{"user_id", "0"}, {"group_id", "0"}, {"max_read", strconv.Itoa(wire.MaxFileData)},
	} {
		err = errors.Join(err, unix.FsconfigSetString(config, option[0], option[1]))
	}
	err = errors.Join(err, unix.FsconfigSetFlag(config, "allow_other"), unix.FsconfigSetFlag(config, "default_permissions"))
	if err := errors.Join(err, unix.FsconfigCreate(config)); err != nil {
		return err
	}
	flags := unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_NOATIME
	if readOnly {
		flags |= unix.MOUNT_ATTR_RDONLY
	}
	mount, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, flags)
	if err != nil {
		return err
	}
	defer unix.Close(mount)
	return unix.MoveMount(mount, "", unix.AT_FDCWD, dir, unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_SYMLINKS)
}

// tune readies a mount that is being served, and returns the number of its device.
func tune(dir string) (uint64, error) {
	// Go polls each file that it opens, with a system call during which no other goroutine runs.
	// go-fuse refuses a poll of this made-up file, and the kernel then never asks again.
	// It is opened without FOPEN_NOFLUSH, so no child may inherit it.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := unix.Open(dir+"/.go-fuse-epoll-hack", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("turn off polling in %s: %w", dir, err)
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if _, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0); err != nil {
		return 0, err
	}
	if err := unix.Fstat(fd, &stat); err != nil {
		return 0, err
	}
	// The protocol can lower the kernel's 128 KiB, but not raise it.
	readAhead := fmt.Sprintf("/sys/class/bdi/%d:%d/read_ahead_kb", unix.Major(stat.Dev), unix.Minor(stat.Dev))
	_ = os.WriteFile(readAhead, fmt.Append(nil, wire.MaxFileData>>10), 0)
	return stat.Dev, nil
}

// serve answers the kernel until the filesystem is unmounted.
func (d *device) serve(tree fuse.RawFileSystem, f *filesystem) {
	server := fuse.NewProtocolServer(tree, &fuse.MountOptions{MaxWrite: wire.MaxFileData, MaxBackground: workers / 2, DisableXAttrs: true, EnableLocks: true})
	var working sync.WaitGroup
	for range workers {
		working.Go(func() {
			for {
				request, release, err := d.receive()
				if err != nil {
					return
				}
				answer := func() {
					d.answer(server, request, f)
					release()
				}
				// A lock may wait for its holder, and for other requests, so it takes no worker.
				if op := binary.NativeEndian.Uint32(request[opcodeAt:]); op == opSetlk || op == opSetlkw {
					go answer()
				} else {
					answer()
				}
			}
		})
	}
	working.Wait()
	_ = d.file.Close()
}

// receive holds no buffer while it waits. The request is valid until release is called.
func (d *device) receive() (request []byte, release func(), err error) {
	waitErr := d.raw.Read(func(fd uintptr) bool {
		buffer := largeBuffers.Get().(*[largeBuffer]byte)
		var n int
		n, err = nonblock.Readv(fd, buffer[:])
		if request, release = buffer[:n], func() { largeBuffers.Put(buffer) }; n <= headroom {
			request, release = slices.Clone(request), func() {}
			largeBuffers.Put(buffer)
		}
		return !errors.Is(err, syscall.EAGAIN)
	})
	return request, release, errors.Join(waitErr, err)
}

func (d *device) answer(server *fuse.ProtocolServer, request []byte, f *filesystem) {
	var reply []byte
	op, thread := binary.NativeEndian.Uint32(request[opcodeAt:]), binary.NativeEndian.Uint32(request[threadAt:])
	switch {
	case op != opRelease && op != opFlush && op != opReleasedir && !f.admits(thread):
		d.refuse(request, syscall.EIO)
		return
	case isGhost(binary.NativeEndian.Uint64(request[nodeAt:])) && !f.stage.admitsGhost(op, thread):
		d.refuse(request, syscall.ESTALE)
		return
	case (op == opRead || op == opReaddir || op == opReaddirPlus) && binary.NativeEndian.Uint32(request[readSizeAt:]) > smallBuffer-headroom:
		buffer := largeBuffers.Get().(*[largeBuffer]byte)
		defer largeBuffers.Put(buffer)
		reply = buffer[:]
	default:
		buffer := smallBuffers.Get().(*[smallBuffer]byte)
		defer smallBuffers.Put(buffer)
		reply = buffer[:]
	}
	if n, _ := server.HandleRequest([][]byte{request}, [][]byte{reply}); n > 0 {
		if -int32(binary.NativeEndian.Uint32(reply[errorAt:])) == int32(syscall.ESTALE) {
			f.pins.noteStale(thread)
		}
		// It fails if the filesystem has gone, which receive notices.
		_ = d.raw.Control(func(fd uintptr) { _, _ = nonblock.Writev(fd, reply[:n]) })
	}
}

// refuse answers a request with an error.
func (d *device) refuse(request []byte, errno syscall.Errno) {
	header := fuse.OutHeader{Length: outHeaderSize, Status: -int32(errno), Unique: binary.NativeEndian.Uint64(request[uniqueAt:])}
	reply, _ := binary.Append(nil, binary.NativeEndian, header)
	_ = d.raw.Control(func(fd uintptr) { _, _ = nonblock.Writev(fd, reply) })
}

// InodeNotify implements fs.ServerCallbacks.
func (d *device) InodeNotify(node uint64, offset, length int64) fuse.Status {
	body := binary.NativeEndian.AppendUint64(nil, node)
	body = binary.NativeEndian.AppendUint64(body, uint64(offset))
	return d.notify(fuse.NOTIFY_INVAL_INODE, binary.NativeEndian.AppendUint64(body, uint64(length)))
}

// EntryNotify implements fs.ServerCallbacks. It only ends the name's timeout: dropping the name
// would cut off the processes and the mounts below it.
func (d *device) EntryNotify(parent uint64, name string) fuse.Status {
	body := binary.NativeEndian.AppendUint64(nil, parent)
	body = binary.NativeEndian.AppendUint32(body, uint32(len(name)))
	body = binary.NativeEndian.AppendUint32(body, expireOnly)
	return d.notify(fuse.NOTIFY_INVAL_ENTRY, append(append(body, name...), 0))
}

// notify makes an ordinary system call, since the kernel may wait in it for a request's answer.
func (d *device) notify(code fuse.Status, body []byte) fuse.Status {
	var header [outHeaderSize]byte
	binary.NativeEndian.PutUint32(header[:], uint32(len(header)+len(body)))
	binary.NativeEndian.PutUint32(header[4:], uint32(-code))
	var err error
	if d.raw.Control(func(fd uintptr) { _, err = unix.Writev(int(fd), [][]byte{header[:], body}) }) != nil {
		return fuse.ENODEV
	}
	return fuse.ToStatus(err)
}
