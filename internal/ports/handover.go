package ports

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/spec"
)

// The listeners outlive a suspend. The process that holds them waits for a connection, and
// passes them, with any waiting connections, to the process that resumes the guest.

// handoverMessage lists the ports of the descriptors that are sent with it. Its sender may be of
// another release.
type handoverMessage struct {
	Version int         `json:"version"`
	Ports   []spec.Port `json:"ports"`
}

const handoverVersion = 1

// descriptors returns the listeners' ports and descriptors, which are valid until the listeners are closed.
func (p *Publisher) descriptors() (ports []spec.Port, fds []int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for port, listener := range p.listeners {
		if raw, err := listener.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { ports, fds = append(ports, port), append(fds, int(fd)) })
		}
	}
	return ports, fds
}

// WaitForConnection returns a channel that is closed once a connection is waiting at a
// publisher that is not serving.
func (p *Publisher) WaitForConnection() (<-chan struct{}, error) {
	// A listener stays bound for as long as it is polled, so the poll must be able to end.
	stop, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("eventfd", err)
	}
	var polled []unix.PollFd
	_, fds := p.descriptors()
	for _, fd := range append(fds, stop) {
		polled = append(polled, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
	}
	connected := make(chan struct{})
	var polling sync.WaitGroup
	polling.Go(func() {
		for err := error(unix.EINTR); errors.Is(err, unix.EINTR); {
			_, err = unix.Poll(polled, -1)
		}
		if polled[len(fds)].Revents == 0 {
			close(connected)
		}
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopServing = func() {
		_, _ = unix.Write(stop, binary.NativeEndian.AppendUint64(nil, 1))
		polling.Wait()
		_ = unix.Close(stop)
	}
	return connected, nil
}

// Give sends the listeners to the process that is calling Take, and closes them here.
func (p *Publisher) Give(to *net.UnixConn) error {
	ports, fds := p.descriptors()
	list, err := json.Marshal(handoverMessage{handoverVersion, ports})
	if err == nil {
		_, _, err = to.WriteMsgUnix(list, unix.UnixRights(fds...), nil)
	}
	return errors.Join(err, p.Set(nil))
}

// Take receives listeners into a publisher that has none.
func (p *Publisher) Take(from *net.UnixConn) error {
	list, control := make([]byte, 64<<10), make([]byte, unix.CmsgSpace(4*spec.MaxPorts))
	n, controlSize, _, _, err := from.ReadMsgUnix(list, control)
	if err != nil {
		return err
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlSize])
	if err != nil || len(messages) == 0 {
		return err
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	rest, _ := io.ReadAll(from)
	var given handoverMessage
	err = errors.Join(err, json.Unmarshal(append(list[:n], rest...), &given))
	err = cmp.Or(durable.CheckVersion("the list of ports", given.Version, handoverVersion), err)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listeners = map[spec.Port]*net.TCPListener{}
	for i, fd := range fds {
		file := os.NewFile(uintptr(fd), "listener")
		if err == nil && i < len(given.Ports) {
			listener, _ := net.FileListener(file)
			if tcp, ok := listener.(*net.TCPListener); ok {
				p.listeners[given.Ports[i]] = tcp
			}
		}
		_ = file.Close()
	}
	return err
}
