// Package devtools speaks the few parts of Chromium's DevTools protocol that a
// lease needs, over the pipe of --remote-debugging-pipe.
//
// A page may have compromised the browser, so every message is bounded, and the browser cannot
// block the reader by anything that it does or fails to do.
package devtools

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
)

const (
	// MaxMessage has room for the snapshot of a page with some 200,000 nodes.
	MaxMessage = 32 << 20
	maxUnsent  = 4096
)

var (
	// ErrClosed reports that the browser has ended, or that the connection was closed.
	ErrClosed = errors.New("the browser has ended")
	// ErrDetached reports a tab or a frame that went away during a call.
	ErrDetached = errors.New("the page has gone")
	// ErrTooLarge reports a reply beyond MaxMessage, or with too many values.
	ErrTooLarge = errors.New("the page is too large to be read")
)

// Refusal is an error that the browser gave. Its text is not to be trusted.
type Refusal struct{ Message string }

func (r *Refusal) Error() string { return fmt.Sprintf("the browser says %.200q", r.Message) }

// Conn is a connection to one browser.
type Conn struct {
	pipe   io.ReadWriteCloser
	unsent chan []byte
	done   chan struct{}
	close  sync.Once

	mu      sync.Mutex
	lastID  int
	waiting map[int]call
}

type call struct {
	session ID
	reply   chan outcome
}

type outcome struct {
	result json.RawMessage
	err    error
}

// NewConn returns a connection that neither reads nor writes until Listen is called.
func NewConn(pipe io.ReadWriteCloser) *Conn {
	return &Conn{pipe: pipe, unsent: make(chan []byte, maxUnsent), done: make(chan struct{}), waiting: map[int]call{}}
}

// Listen starts reading and writing. The handlers run one at a time, in order with the replies, so
// they may use Send but not Call.
func (c *Conn) Listen(handlers Handlers) {
	go c.read(handlers)
	go c.write()
}

// Close closes the connection.
func (c *Conn) Close() {
	c.close.Do(func() {
		close(c.done)
		_ = c.pipe.Close()
	})
}

// Done is closed once either side has closed the connection.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Session addresses a tab or a frame, or with an empty ID the browser itself.
type Session struct {
	Conn *Conn
	ID   ID
}

// Abandon fails the pending calls of s. The browser never answers calls to a target that has gone.
func (s Session) Abandon() {
	s.Conn.mu.Lock()
	defer s.Conn.mu.Unlock()
	for id, call := range s.Conn.waiting {
		if call.session == s.ID {
			delete(s.Conn.waiting, id)
			call.reply <- outcome{err: ErrDetached}
		}
	}
}

// Method names a call, and fixes the types of its parameters and its result.
type Method[Params, Result any] string

// None is the parameters or the result of a method that has none.
type None struct{}

// Call waits for the result.
func (m Method[Params, Result]) Call(ctx context.Context, s Session, params Params) (result Result, err error) {
	reply := make(chan outcome, 1)
	id := m.send(s, params, reply)
	defer s.Conn.finishCall(id, outcome{})
	select {
	case o := <-reply:
		if o.err != nil {
			return result, o.err
		}
		if err = Decode(o.result, &result); err != nil && !errors.Is(err, ErrTooLarge) {
			err = fmt.Errorf("the browser's reply to %s is malformed", m)
		}
		return result, err
	case <-s.Conn.done:
		return result, ErrClosed
	case <-ctx.Done():
		return result, context.Cause(ctx)
	}
}

// Do is Call for a method whose result does not matter.
func (m Method[Params, Result]) Do(ctx context.Context, s Session, params Params) error {
	_, err := m.Call(ctx, s, params)
	return err
}

// Send never waits. Messages reach the browser in the order of Send and Call.
func (m Method[Params, Result]) Send(s Session, params Params) { m.send(s, params, nil) }

func (m Method[Params, Result]) send(s Session, params Params, reply chan outcome) (id int) {
	c := s.Conn
	c.mu.Lock()
	c.lastID++
	if id = c.lastID; reply != nil {
		c.waiting[id] = call{s.ID, reply}
	}
	c.mu.Unlock()
	message, err := json.Marshal(struct {
		ID      int    `json:"id"`
		Session ID     `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  Params `json:"params"`
	}{id, s.ID, string(m), params})
	if err != nil {
		c.finishCall(id, outcome{err: err})
		return id
	}
	select {
	case c.unsent <- append(message, 0):
	default:
		c.Close() // the browser sends events that need answers, but does not read the answers
	}
	return id
}

func (c *Conn) finishCall(id int, o outcome) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if call, ok := c.waiting[id]; ok {
		delete(c.waiting, id)
		call.reply <- o
	}
}

func (c *Conn) write() {
	defer c.Close()
	for {
		select {
		case message := <-c.unsent:
			if _, err := c.pipe.Write(message); err != nil {
				return
			}
		case <-c.done:
			return
		}
	}
}

// Event names a notification, and fixes the type of its parameters.
type Event[Params any] string

// Handlers maps event names to their handlers. Other events are dropped.
type Handlers map[string]func(Session, json.RawMessage)

// Handle adds a handler to h.
func (e Event[Params]) Handle(h Handlers, handler func(Session, Params)) {
	h[string(e)] = func(s Session, raw json.RawMessage) {
		var params Params
		if Decode(raw, &params) == nil {
			handler(s, params)
		}
	}
}

func (c *Conn) read(handlers Handlers) {
	defer c.Close()
	for r := bufio.NewReaderSize(c.pipe, 64<<10); ; {
		data, whole, err := readMessage(r)
		if err != nil {
			return
		}
		var message struct {
			ID             int
			SessionID      ID
			Method         string
			Params, Result json.RawMessage
			Error          *Refusal
		}
		switch {
		case !whole:
			// Chromium puts the ID first.
			_, _ = fmt.Fscanf(bytes.NewReader(data), `{"id":%d`, &message.ID)
			c.finishCall(message.ID, outcome{err: ErrTooLarge})
		case json.Unmarshal(data, &message) != nil:
		case message.Error != nil:
			c.finishCall(message.ID, outcome{err: message.Error})
		case message.ID != 0:
			c.finishCall(message.ID, outcome{result: message.Result})
		case handlers[message.Method] != nil:
			handlers[message.Method](Session{c, message.SessionID}, message.Params)
		}
	}
}

// readMessage keeps only the beginning of a message that is too large.
func readMessage(r *bufio.Reader) (data []byte, whole bool, err error) {
	for whole = true; ; {
		part, err := r.ReadSlice(0)
		if whole = whole && len(data)+len(part) <= MaxMessage; whole {
			data = append(data, part...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return bytes.TrimSuffix(data, []byte{0}), whole, err
		}
	}
}

// ID is an identifier that the browser has chosen, for a target, a request or the like.
type ID string

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) error {
	if len(text) > 128 {
		return errors.New("the ID is too long")
	}
	*id = ID(text)
	return nil
}
