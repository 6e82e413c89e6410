package interpreter

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/go-zeromq/zmq4"
	"github.com/go-zeromq/zmq4/security/null"

	"github.com/sandbox/sandbox/internal/guest/envd"
)

const (
	// delimiter comes before the signature, the header, the parent's header, the metadata and the content.
	delimiter = "<IDS|MSG>"
	// startLimit allows for emulation. A kernel that fails ends long before.
	startLimit = 10 * time.Minute
)

// kernel is a process that speaks Jupyter's protocol. Only the holder of its context's turn may connect and run.
type kernel struct {
	process envd.Process
	sockets string
	// ended is closed once end and lastOutput are set.
	ended      chan struct{}
	end        error
	lastOutput string

	shell *zmq4.Conn
	// silent is closed when no more messages can come.
	silent  chan struct{}
	current atomic.Pointer[execution]
}

// execution takes the messages that answer one request.
type execution struct {
	id     string
	handle func(message)
	done   chan struct{}
}

type header struct {
	ID       string    `json:"msg_id"`
	Kind     string    `json:"msg_type"`
	Session  string    `json:"session"`
	Username string    `json:"username"`
	Date     time.Time `json:"date"`
	Version  string    `json:"version"`
}

type message struct {
	kind, parent string
	content      struct {
		Name, Text string
		Data       map[string]json.RawMessage
		State      string `json:"execution_state"`
		Count      int    `json:"execution_count"`
		ErrorName  string `json:"ename"`
		ErrorValue string `json:"evalue"`
		Traceback  []string
	}
}

// variables reach sandbox_kernel.py with each cell, since a template's kernel is older than its sandbox.
type variables struct {
	Sandbox []string          `json:"sandbox_variables"`
	Cell    map[string]string `json:"cell_variables"`
}

// parse leaves empty whatever is not as the protocol has it.
func parse(frames [][]byte) (m message) {
	at := slices.IndexFunc(frames, func(frame []byte) bool { return string(frame) == delimiter })
	if at < 0 || len(frames) < at+6 {
		return m
	}
	var own, parent struct {
		ID   string `json:"msg_id"`
		Kind string `json:"msg_type"`
	}
	_, _, _ = json.Unmarshal(frames[at+2], &own), json.Unmarshal(frames[at+3], &parent), json.Unmarshal(frames[at+5], &m.content)
	m.kind, m.parent = own.Kind, parent.ID
	return m
}

func (k *kernel) send(id, kind string, metadata, content []byte) error {
	head := encode(header{id, kind, "sandbox", kernelUser, time.Now().UTC().Truncate(time.Microsecond), "5.3"})
	return k.shell.SendMsg(zmq4.NewMsgFrom([]byte(delimiter), nil, head, []byte("{}"), metadata, content))
}

// await calls try until it succeeds, for as long as the kernel may be starting.
func (k *kernel) await(interval time.Duration, try func() bool) error {
	for began := time.Now(); !try(); {
		select {
		case <-k.ended:
			return fmt.Errorf("the kernel did not start: %s", k.lastOutput)
		case <-time.After(interval):
		}
		if time.Since(began) > startLimit {
			return fmt.Errorf("the kernel did not answer within %v", startLimit)
		}
	}
	return nil
}

// dial returns a connection that ends with the kernel, even if a child of that holds its socket.
func (k *kernel) dial(port int, kind zmq4.SocketType) (*zmq4.Conn, error) {
	var conn net.Conn
	err := k.await(20*time.Millisecond, func() bool {
		conn, _ = net.Dial("unix", fmt.Sprint(k.sockets, "-", port))
		return conn != nil
	})
	if err != nil {
		return nil, err
	}
	go func() {
		<-k.ended
		_ = conn.Close()
	}()
	return zmq4.Open(conn, null.Security(), kind, zmq4.SocketIdentity(rand.Text()), false, nil)
}

// connect returns once the kernel takes code.
func (k *kernel) connect() (err error) {
	if k.shell != nil {
		return nil
	}
	output, err := k.dial(outputPort, zmq4.Sub)
	if err != nil {
		return err
	}
	if k.shell, err = k.dial(shellPort, zmq4.Dealer); err != nil {
		return err
	}
	if err := output.SendMsg(zmq4.NewMsg([]byte{1})); err != nil { // subscribes to all
		return err
	}
	var hasReplied, hasPublished atomic.Bool
	k.silent = make(chan struct{})
	go receive(k.shell, func(message) { hasReplied.Store(true) })
	go func() {
		defer close(k.silent)
		receive(output, func(m message) {
			hasPublished.Store(true)
			k.dispatch(m)
		})
	}()
	// What a kernel publishes before it has taken in the subscription is lost, so it may have to be asked again.
	isAsked := false
	return k.await(20*time.Millisecond, func() bool {
		if hasReplied.Load() && hasPublished.Load() {
			return true
		}
		if !isAsked || hasReplied.Swap(false) {
			isAsked = k.send(rand.Text(), "kernel_info_request", []byte("{}"), []byte("{}")) == nil
		}
		return false
	})
}

func receive(conn *zmq4.Conn, handle func(message)) {
	for {
		m, err := conn.RecvMsg()
		if err != nil {
			return
		}
		handle(parse(m.Frames))
	}
}

func (k *kernel) dispatch(m message) {
	switch e := k.current.Load(); {
	case e == nil || m.parent != e.id:
	case m.kind == "status" && m.content.State == "idle":
		k.current.Store(nil)
		close(e.done)
	default:
		e.handle(m)
	}
}

// run returns when the code has ended. If ctx ends first, it interrupts the code.
func (k *kernel) run(ctx context.Context, code string, env variables, handle func(message)) error {
	e := &execution{rand.Text(), handle, make(chan struct{})}
	k.current.Store(e)
	content := fmt.Appendf(nil, `{"code":%s,"silent":false,"store_history":true,"user_expressions":{},"allow_stdin":false,"stop_on_error":false}`, encode(code))
	_ = k.send(e.id, "execute_request", encode(env), content) // which fails only if the kernel has ended
	gone := ctx.Done()
	var again <-chan time.Time
	for {
		select {
		case <-e.done:
			return nil
		case <-k.silent:
			k.kill()
			return k.end
		case <-gone:
		case <-again: // a kernel ignores an interrupt that comes before the code has begun
		}
		k.process.Signal(syscall.SIGINT)
		gone, again = nil, time.After(5*time.Second)
	}
}
