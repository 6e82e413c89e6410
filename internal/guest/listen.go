package guest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/mdlayher/vsock"

	"github.com/sandbox/sandbox/internal/nonblock"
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
			file, err := nonblock.New(conn.(syscall.Conn))
			if peer, ok := conn.RemoteAddr().(*vsock.Addr); err != nil || !ok || peer.ContextID != vsock.Host {
				_ = conn.Close()
				continue
			}
			if last != nil {
				_ = last.Close()
			}
			last = conn
			conns <- vsockConn{file, conn}
		}
	}()
	knock, err := vsock.Dial(vsock.Host, wire.Port, nil)
	if err == nil {
		_ = knock.Close()
	}
	return func() (io.ReadWriteCloser, error) { return <-conns, nil }, nil
}

type vsockConn struct {
	nonblock.File
	io.Closer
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
		file, err := nonblock.New(f)
		return func() (io.ReadWriteCloser, error) { return serialPort{file}, nil }, err
	}
	return nil, errors.New("the VM has no virtio serial port")
}

// serialPort is a connection that lasts for as long as the VM.
type serialPort struct{ nonblock.File }

// Read waits where the port would report EOF, as it does while no host is attached.
func (p serialPort) Read(b []byte) (n int, err error) {
	// The driver gives at most a page to each read, or to each part of a readv.
	pages := slices.AppendSeq(make([][]byte, 0, 64), slices.Chunk(b, os.Getpagesize()))
	waitErr := p.RawConn.Read(func(fd uintptr) bool {
		n, err = nonblock.Readv(fd, pages...)
		return n > 0 || err != nil && !errors.Is(err, syscall.EAGAIN)
	})
	return n, errors.Join(waitErr, err)
}

func (serialPort) Close() error { return nil }
