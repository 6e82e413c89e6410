package guest

import (
	"io"
	"os"
	"runtime"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

// resident is the command of wire.Resident.
type resident struct {
	mu      sync.Mutex // held for the whole of a call
	process *process
}

func (g *initState) joinResident(s *wire.Stream, cmd wire.Command) (_ wire.None, err error) {
	g.resident.mu.Lock()
	defer g.resident.mu.Unlock()
	if g.resident.process == nil {
		if g.resident.process, err = g.startUnrepeatable(cmd); err != nil {
			return wire.None{}, err
		}
		go spill(g.resident.process.err)
	}
	p := g.resident.process
	_ = p.out.SetReadDeadline(time.Time{})
	go func() {
		_, _ = io.Copy(p.in, s.Reader())
		_ = p.out.SetReadDeadline(time.Now())
	}()
	pump(s.SendFrame, wire.Data, p.out)
	return wire.None{}, nil
}

// startUnrepeatable starts a command that gets its own random numbers in each
// copy of the machine, although it keeps their state in its memory.
//
// BoringSSL, which is Chromium's, counts on MADV_WIPEONFORK to learn that it has
// been copied, and a restore does not set that off. Where the kernel refuses the
// advice, it mixes the kernel's numbers into each of its own instead.
func (g *initState) startUnrepeatable(cmd wire.Command) (p *process, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // for good, so that the filter ends with this goroutine
		if err = refuseWipeOnFork(); err == nil {
			p, err = g.start(cmd)
		}
	}()
	<-done
	return p, err
}

// refuseWipeOnFork holds for this thread, and all that it starts.
func refuseWipeOnFork() error {
	const (
		load, ifEqual, answer = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
		number, thirdArgument = 0, 32 // in struct seccomp_data
	)
	filter := []unix.SockFilter{
		{Code: load, K: number},
		{Code: ifEqual, K: unix.SYS_MADVISE, Jf: 3},
		{Code: load, K: thirdArgument},
		{Code: ifEqual, K: unix.MADV_WIPEONFORK, Jf: 1},
		{Code: answer, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EINVAL)},
		{Code: answer, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return os.NewSyscallError("seccomp", errno)
	}
	return nil
}
