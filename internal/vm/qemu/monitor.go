package qemu

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"sync"

	"github.com/sandbox/sandbox/internal/vm"
)

// monitor speaks QMP, QEMU's control protocol.
type monitor struct {
	conn     net.Conn
	portOpen chan struct{} // closed once the guest has opened its serial port

	mu      sync.Mutex // one command at a time
	lastID  int
	replies chan message
}

type request struct {
	ID      int    `json:"id"`
	Execute string `json:"execute"`
}

type message struct {
	ID    int    `json:"id"`
	Event string `json:"event"`
	Data  struct {
		Open bool `json:"open"`
	} `json:"data"`
	Error *struct {
		Desc string `json:"desc"`
	} `json:"error"`
}

func newMonitor(conn net.Conn) *monitor {
	m := &monitor{conn: conn, portOpen: make(chan struct{}), replies: make(chan message, 16)}
	go m.read()
	return m
}

func (m *monitor) read() {
	defer m.conn.Close()
	defer close(m.replies)
	portOpened := sync.OnceFunc(func() { close(m.portOpen) })
	for decoder := json.NewDecoder(m.conn); ; {
		var msg message
		if decoder.Decode(&msg) != nil {
			return
		}
		switch {
		case msg.ID != 0:
			m.replies <- msg
		case msg.Event == "VSERPORT_CHANGE" && msg.Data.Open:
			portOpened()
		}
	}
}

func (m *monitor) run(ctx context.Context, command string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lastID++
	if err := json.NewEncoder(m.conn).Encode(request{m.lastID, command}); err != nil {
		return vm.ErrExited
	}
	for {
		select {
		case reply, ok := <-m.replies:
			switch {
			case !ok:
				return vm.ErrExited
			case reply.ID != m.lastID: // to a command that was given up
			case reply.Error != nil:
				return fmt.Errorf("qemu: %s: %s", command, reply.Error.Desc)
			default:
				return nil
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
