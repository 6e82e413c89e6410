package qemu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/vm"
)

// monitor speaks QMP, QEMU's control protocol.
type monitor struct {
	conn     net.Conn
	port     port
	migrated chan bool // whether a migration that has ended succeeded

	mu      sync.Mutex // one command at a time
	lastID  int
	replies chan message
}

type request struct {
	ID        int       `json:"id"`
	Execute   string    `json:"execute"`
	Arguments arguments `json:"arguments,omitzero"`
}

// arguments has the arguments of every QMP command that this package uses.
type arguments struct {
	URI          string       `json:"uri,omitempty"`
	Capabilities []capability `json:"capabilities,omitempty"`
	MaxBandwidth int64        `json:"max-bandwidth,omitempty"`
	File         string       `json:"filename,omitempty"`
	Live         *bool        `json:"live,omitempty"`
	Command      string       `json:"command-line,omitempty"`
}

type capability struct {
	Name string `json:"capability"`
	On   bool   `json:"state"`
}

type message struct {
	ID    int    `json:"id"`
	Event string `json:"event"`
	Data  struct {
		Open   bool   `json:"open"`
		Status string `json:"status"`
	} `json:"data"`
	Return json.RawMessage `json:"return"`
	Error  *struct {
		Desc string `json:"desc"`
	} `json:"error"`
}

// migration is the reply to query-migrate.
type migration struct {
	Status  string `json:"status"`
	Problem string `json:"error-desc"`
}

func newMonitor(conn net.Conn) *monitor {
	m := &monitor{conn: conn, port: port{opened: make(chan struct{})}, migrated: make(chan bool, 1), replies: make(chan message, 16)}
	go m.read()
	return m
}

func (m *monitor) read() {
	defer m.conn.Close()
	defer close(m.replies)
	defer close(m.migrated)
	for decoder := json.NewDecoder(m.conn); ; {
		var msg message
		if decoder.Decode(&msg) != nil {
			return
		}
		switch status := msg.Data.Status; {
		case msg.ID != 0:
			m.replies <- msg
		case msg.Event == "VSERPORT_CHANGE":
			m.port.set(msg.Data.Open)
		case msg.Event == "MIGRATION" && (status == "completed" || status == "failed"):
			select {
			case m.migrated <- status == "completed":
			default:
			}
		}
	}
}

// run sends the requests together, and returns the last reply or the first error.
func (m *monitor) run(ctx context.Context, requests ...request) (message, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	first := m.lastID + 1
	for _, r := range requests {
		m.lastID++
		r.ID = m.lastID
		if err := json.NewEncoder(m.conn).Encode(r); err != nil {
			return message{}, vm.ErrExited
		}
	}
	for {
		select {
		case reply, ok := <-m.replies:
			switch {
			case !ok:
				return reply, vm.ErrExited
			case reply.ID < first: // to a command that was given up
			case reply.Error != nil:
				return reply, fmt.Errorf("qemu: %s", reply.Error.Desc)
			case reply.ID == m.lastID:
				return reply, nil
			}
		case <-ctx.Done():
			return message{}, context.Cause(ctx)
		}
	}
}

// ask is run for a reply that has something to say.
func ask[Reply any](ctx context.Context, m *monitor, requests ...request) (reply Reply, _ error) {
	msg, err := m.run(ctx, requests...)
	if err != nil {
		return reply, err
	}
	err = json.Unmarshal(msg.Return, &reply)
	return reply, err
}

func (m *monitor) do(ctx context.Context, command string) error {
	_, err := m.run(ctx, request{Execute: command})
	return err
}

// migrate runs a migration to or from a file, to its end.
func (m *monitor) migrate(ctx context.Context, command, file string, with ...capability) error {
	select {
	case <-m.migrated: // of one that was given up
	default:
	}
	_, err := m.run(ctx,
		request{Execute: "migrate-set-capabilities", Arguments: arguments{Capabilities: append(with, capability{"events", true})}},
		request{Execute: "migrate-set-parameters", Arguments: arguments{MaxBandwidth: 1 << 40}},
		request{Execute: command, Arguments: arguments{URI: "file:" + file}},
	)
	if err != nil {
		return err
	}
	select {
	case succeeded := <-m.migrated:
		if succeeded {
			return nil
		}
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	reply, err := ask[migration](ctx, m, request{Execute: "query-migrate"})
	if err != nil {
		return err
	}
	return errors.New("qemu: " + reply.Problem)
}

// cancelMigration returns once no migration is under way. Until then the guest can be neither
// resumed nor saved again.
func (m *monitor) cancelMigration(ctx context.Context) error {
	for ; ; time.Sleep(time.Millisecond) {
		reply, err := ask[migration](ctx, m, request{Execute: "migrate_cancel"}, request{Execute: "query-migrate"})
		if err != nil || slices.Contains([]string{"", "completed", "failed", "cancelled"}, reply.Status) {
			return err
		}
	}
}
