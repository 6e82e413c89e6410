package guest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/wire"
)

// stdio is both ends of a command's standard streams. On a terminal, in and out
// are the same file and err is nil.
type stdio struct {
	in, out, err *os.File
	childEnds    [3]uintptr
	isTerminal   bool
	jobControl   *jobControl // nil without a terminal
}

// newStdio gives the child's ends to who, or /dev/stdout would not open.
func newStdio(terminal *wire.Terminal, who account) (*stdio, error) {
	uid, gid := int(who.credential.Uid), int(who.credential.Gid)
	if terminal != nil {
		return newTerminal(terminal.Size, uid)
	}
	s := &stdio{}
	for i, ours := range []**os.File{&s.in, &s.out, &s.err} {
		var ends [2]int
		if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
			s.closeChildEnds()
			s.close()
			return nil, os.NewSyscallError("pipe", err)
		}
		our, their := ends[0], ends[1]
		if i == 0 {
			our, their = their, our
		}
		_ = unix.Fchown(their, uid, gid)
		_, _ = unix.FcntlInt(uintptr(our), unix.F_SETFL, unix.O_NONBLOCK)
		*ours, s.childEnds[i] = os.NewFile(uintptr(our), "pipe"), uintptr(their)
	}
	return s, nil
}

// newTerminal opens the pair by hand because pty libraries leave the master
// blocking, where deadlines do not work.
func newTerminal(size wire.WindowSize, uid int) (*stdio, error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	fd, err := unix.Open("/dev/ptmx", flags|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("open a terminal: %w", err)
	}
	master := os.NewFile(uintptr(fd), "ptmx")
	_ = unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)
	peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.TIOCGPTPEER, flags)
	if errno != 0 {
		_ = master.Close()
		return nil, fmt.Errorf("open a terminal: %w", errno)
	}
	_ = unix.Fchown(int(peer), uid, -1)
	if modes, err := unix.IoctlGetTermios(int(peer), unix.TCGETS); err == nil {
		modes.Iflag |= unix.IUTF8
		_ = unix.IoctlSetTermios(int(peer), unix.TCSETS, modes)
	}
	s := &stdio{in: master, out: master, childEnds: [3]uintptr{peer, peer, peer}, isTerminal: true}
	s.resize(size)
	return s, nil
}

func (s *stdio) resize(size wire.WindowSize) {
	control(s.in, func(fd int) {
		_ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns})
	})
}

// control is for what f.Fd would be, if that did not make f blocking.
func control(f *os.File, do func(fd int)) {
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { do(int(fd)) })
	}
}

func (s *stdio) closeChildEnds() {
	for i, fd := range s.childEnds {
		if fd != 0 && (i == 0 || !s.isTerminal) {
			_ = unix.Close(int(fd))
		}
	}
}

func (s *stdio) close() {
	for _, f := range []*os.File{s.in, s.out, s.err} {
		_ = f.Close()
	}
}

func (s *stdio) typeIn(data []byte) error {
	if s.jobControl != nil && wire.HasSuspendKey(data) {
		s.jobControl.expectStop()
	}
	_, err := s.in.Write(data)
	return err
}

// endInput passes on the end of input. A terminal has none but the keystroke,
// which must be given twice after an unfinished line.
func (s *stdio) endInput(midLine bool) {
	switch {
	case !s.isTerminal:
		_ = s.in.Close()
	case midLine:
		_, _ = s.in.WriteString("\x04\x04")
	default:
		_, _ = s.in.WriteString("\x04")
	}
}

// Frames for output. Touching fresh memory is slow in a VM, so they are kept.
var outputFrames = sync.Pool{New: func() any {
	frame := wire.NewFrame(wire.MaxPayload)
	return &frame
}}

// pump sends what is written to f until its last writer closes it, or until a
// read deadline has passed and what was waiting by then is sent too. It reports
// whether there are still writers.
func pump(send sendFunc, kind wire.Kind, f *os.File) (open bool) {
	pooled := outputFrames.Get().(*wire.Frame)
	defer outputFrames.Put(pooled)
	frame, grown := *pooled, false
	for {
		// Package nonblock would deadlock here: a writer may hold the pipe's lock while it waits
		// for a live folder.
		n, err := f.Read(frame.Payload())
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		if err != nil || send(kind, frame, n) != nil {
			return false
		}
		if n >= 32<<10 && !grown {
			// Bulk output: fewer, larger reads.
			control(f, func(fd int) { _, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, pipeSize) })
			grown = true
		}
	}
	for n, left := 1, pipeSize; n > 0 && left > 0; left -= n {
		n = 0
		control(f, func(fd int) { n, _ = syscall.Read(fd, frame.Payload()) })
		if n > 0 && send(kind, frame, n) != nil {
			return false
		}
	}
	return true
}

// pipeSize is the most that a pipe holds.
const pipeSize = 1 << 20

// spill copies f to the console, which `sandbox logs` shows, and closes it.
func spill(f *os.File) {
	_ = f.SetReadDeadline(time.Time{})
	_, _ = io.Copy(os.Stdout, f)
	_ = f.Close()
}
