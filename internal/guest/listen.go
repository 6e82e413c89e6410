package guest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/mdlayher/vsock"

	"github.com/sandbox/sandbox/internal/wire"
)

type acceptFunc = func() (io.ReadWriteCloser, error)

func listen(link string) (acceptFunc, error) {
	switch link {
	case wire.LinkVsock:
		return listenVsock()
	case wire.LinkSerial:
		return listenSerial()
	default:
		return nil, fmt.Errorf("unknown link %q", link)
	}
}

// listenVsock serves the host's latest connection: the guest is not always told
// that the one before has gone.
func listenVsock() (acceptFunc, error) {
	listener, err := vsock.Listen(wire.Port, nil)
	if err != nil {
		return nil, err
	}
	conns := make(chan io.ReadWriteCloser)
	go func() {
		var last io.Closer
		for {
			conn, err := listener.Accept()
			if err != nil {
				time.Sleep(10 * time.Millisecond) // short of memory or descriptors
				continue
			}
			if peer, ok := conn.RemoteAddr().(*vsock.Addr); !ok || peer.ContextID != vsock.Host {
				_ = conn.Close()
				continue
			}
			if last != nil {
				_ = last.Close()
			}
			last = conn
			conns <- conn
		}
	}()
	knock, err := vsock.Dial(vsock.Host, wire.Port, nil)
	if err == nil {
		_ = knock.Close()
	}
	return func() (io.ReadWriteCloser, error) { return <-conns, nil }, nil
}

func listenSerial() (acceptFunc, error) {
	// The port appears a moment after its device is probed.
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		names, _ := filepath.Glob("/dev/vport*")
		if len(names) == 0 {
			continue
		}
		f, err := os.OpenFile(names[0], os.O_RDWR|syscall.O_NONBLOCK, 0)
		if err != nil {
			continue
		}
		raw, err := f.SyscallConn()
		return func() (io.ReadWriteCloser, error) { return serialPort{f, raw}, nil }, err
	}
	return nil, errors.New("the VM has no virtio serial port")
}

// serialPort is a connection that lasts for as long as the VM.
type serialPort struct {
	io.Writer
	raw syscall.RawConn
}

// Read waits where the port would report EOF, as it does while no host is attached.
func (p serialPort) Read(b []byte) (n int, err error) {
	waitErr := p.raw.Read(func(fd uintptr) bool {
		n, err = syscall.Read(int(fd), b)
		return n > 0 || err != nil && !errors.Is(err, syscall.EAGAIN)
	})
	return max(n, 0), errors.Join(waitErr, err)
}

func (serialPort) Close() error { return nil }
