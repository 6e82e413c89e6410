package supervisor

import (
	"context"
	"os"
	"syscall"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/unixsock"
)

// wakeOnConnection keeps the ports of a suspended sandbox open, and resumes the
// sandbox when a connection comes. This port waker has no VM and no lock. It exits
// once it has handed the ports to whoever connects to its socket.
func (s *supervisor) wakeOnConnection(ctx context.Context, resume Resume) error {
	handover, err := unixsock.Listen(s.dir.WakerSocket())
	if err != nil {
		return err
	}
	defer handover.Close()
	_ = syscall.Close(control.RunLockFD)
	connected, err := s.ports.WaitForConnection()
	if err != nil {
		return err
	}
	holding, handedOver := context.WithCancel(ctx)
	defer handedOver()
	go func() {
		defer handedOver()
		if conn, err := handover.AcceptUnix(); err == nil {
			defer conn.Close()
			_ = os.Remove(s.dir.WakerSocket())
			_ = s.ports.Give(conn)
		}
	}()
	select {
	case <-holding.Done():
		return nil
	case <-connected:
	}

	lock, err := s.dir.Lock(holding, s.host.Report.Spin)
	if err != nil {
		return nil //nolint:nilerr // another command has taken the ports
	}
	defer lock.Release()
	if (control.Client{Dir: s.dir}).State(ctx) != control.Suspended || holding.Err() != nil {
		return nil
	}
	s.log.Print("a connection is waiting")
	return resume(ctx, s.host, s.dir, lock)
}
