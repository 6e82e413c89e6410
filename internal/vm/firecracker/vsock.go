package firecracker

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/unixsock"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	vsockSocket = "vsock.sock"
	guestCID    = 3

	// A CONNECT that meets a boot or a restore may get no answer at all.
	connectTimeout = time.Second
)

// awaitGuestConnect returns a channel that is closed when the guest first connects to
// the host, which spares a boot any polling. Afterwards nothing listens there.
func (m *machine) awaitGuestConnect() (<-chan struct{}, error) {
	listener, err := unixsock.Listen(filepath.Join(m.dir, fmt.Sprintf("%s_%d", vsockSocket, wire.Port)))
	if err != nil {
		return nil, err
	}
	go func() {
		<-m.Done()
		_ = listener.Close()
	}()
	connected := make(chan struct{})
	go func() {
		defer close(connected)
		defer listener.Close()
		if conn, err := listener.Accept(); err == nil {
			_ = conn.Close()
		}
	}()
	return connected, nil
}

func (m *machine) Dial(ctx context.Context) (net.Conn, error) {
	ctx, cancel := m.While(ctx)
	defer cancel()
	select {
	case <-m.listening:
	case <-ctx.Done():
	}
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		if conn, err := unixsock.Dial(ctx, filepath.Join(m.dir, vsockSocket)); err == nil {
			if connect(conn) {
				return conn, nil
			}
			_ = conn.Close()
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}

// connect asks Firecracker for init's port, and reads not a byte past its answer.
func connect(conn net.Conn) bool {
	_ = conn.SetDeadline(time.Now().Add(connectTimeout))
	if _, err := fmt.Fprintf(conn, "CONNECT %d\n", wire.Port); err != nil {
		return false
	}
	answer := make([]byte, 32)
	for i := range answer {
		if _, err := conn.Read(answer[i : i+1]); err != nil {
			return false
		}
		if answer[i] == '\n' {
			return strings.HasPrefix(string(answer), "OK ") && conn.SetDeadline(time.Time{}) == nil
		}
	}
	return false
}
