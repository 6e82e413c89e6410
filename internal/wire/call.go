package wire

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/splice"
)

// Service names a call and fixes the types of its request and reply.
type Service[Request, Reply any] struct {
	Name string
	// Frozen services never change, and so work between any two releases.
	Frozen bool
}

// None is the request or reply of a service that has nothing to say.
type None struct{}

// Opener returns a connection for one call.
type Opener func(context.Context) (net.Conn, error)

// envelope is the payload of a request frame.
type envelope struct {
	Service string          `json:"service"`
	Version int             `json:"version,omitempty"` // 0 for a frozen service
	Body    json.RawMessage `json:"body"`
}

// Call makes a call that exchanges nothing but request and reply.
func (svc Service[Request, Reply]) Call(ctx context.Context, open Opener, request Request) (Reply, error) {
	return svc.Converse(ctx, open, request, svc.Reply)
}

// Converse sends request and leaves the rest of the call to talk. When ctx ends
// it hangs up and returns at once, whatever talk is waiting for.
func (svc Service[Request, Reply]) Converse(ctx context.Context, open Opener, request Request, talk func(*Stream) (Reply, error)) (Reply, error) {
	type result struct {
		reply Reply
		err   error
	}
	var r result
	conn, err := open(ctx)
	if err != nil {
		return r.reply, err
	}
	done := make(chan result, 1)
	go func() {
		var r result
		s := &Stream{conn: conn}
		if r.err = svc.send(s, request); r.err == nil {
			r.reply, r.err = talk(s)
		}
		done <- r
		hangUp(conn)
	}()
	select {
	case r = <-done:
	case <-ctx.Done():
		r.err = context.Cause(ctx)
		go conn.Close()
	}
	return r.reply, r.err
}

// Dial makes a call whose connection, after the reply, is the caller's for another protocol.
func (svc Service[Request, Reply]) Dial(ctx context.Context, open Opener, request Request) (net.Conn, error) {
	conn, err := open(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })()
	s := &Stream{conn: conn}
	if err = svc.send(s, request); err == nil {
		_, err = svc.Reply(s)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// Accept answers Dial, and returns the connection. It ends when the handler returns.
func (s *Stream) Accept() (net.Conn, error) { return s.conn, SendJSON(s, kindReply, None{}) }

// hangUp closes conn. For a multiplexed stream that closes only our half, so
// it reads on until the other side, which may be blocked writing, has finished.
func hangUp(conn net.Conn) {
	_ = conn.Close()
	_, _ = io.Copy(io.Discard, conn)
}

func (svc Service[Request, Reply]) send(s *Stream, request Request) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	e := envelope{Service: svc.Name, Version: Version, Body: body}
	if svc.Frozen {
		e.Version = 0
	}
	return SendJSON(s, kindRequest, e)
}

// Reply receives the frame that ends a call.
func (svc Service[Request, Reply]) Reply(s *Stream) (Reply, error) {
	kind, payload, err := s.Receive()
	if err != nil {
		var none Reply
		return none, err
	}
	return svc.decode(kind, payload)
}

func (svc Service[Request, Reply]) decode(kind Kind, payload []byte) (Reply, error) {
	var reply Reply
	if kind != kindReply {
		return reply, unexpected(kind)
	}
	if err := json.Unmarshal(payload, &reply); err != nil {
		return reply, fmt.Errorf("malformed reply to %s: %w", svc.Name, err)
	}
	return reply, nil
}

// Mux holds the services that one side offers.
type Mux map[string]func(*Stream, envelope) error

// Handle offers the service through m.
func (svc Service[Request, Reply]) Handle(m Mux, handler func(*Stream, Request) (Reply, error)) {
	m[svc.Name] = func(s *Stream, e envelope) error {
		var request Request
		if err := json.Unmarshal(e.Body, &request); err != nil {
			return fmt.Errorf("malformed request for %s: %w", svc.Name, err)
		}
		reply, err := handler(s, request)
		if err != nil {
			return err
		}
		return SendJSON(s, kindReply, reply)
	}
}

// Relay offers the service through m by passing its calls on, unread, to the
// connections that open returns.
func (svc Service[Request, Reply]) Relay(m Mux, open Opener) {
	m[svc.Name] = func(s *Stream, e envelope) error {
		conn, err := open(context.Background())
		if err != nil {
			return err
		}
		defer hangUp(conn)
		if err := SendJSON(&Stream{conn: conn}, kindRequest, e); err != nil {
			return err
		}
		go func() {
			_ = splice.Copy(conn, s.conn)
			_ = conn.Close()
		}()
		_ = splice.Copy(s.conn, conn)
		return s.conn.Close()
	}
}

// Serve answers calls until the listener fails and those under way have ended.
func (m Mux) Serve(listener net.Listener) error {
	var calls sync.WaitGroup
	defer calls.Wait()
	for {
		conn, err := listener.Accept()
		if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
			time.Sleep(100 * time.Millisecond) // until a call ends
			continue
		}
		if err != nil {
			return err
		}
		calls.Go(func() {
			defer hangUp(conn)
			m.Answer(conn)
		})
	}
}

// Answer answers one call, and leaves conn open.
func (m Mux) Answer(conn net.Conn) {
	s := &Stream{conn: conn}
	if err := m.dispatch(s); err != nil {
		s.fail(err)
	}
}

func (m Mux) dispatch(s *Stream) error {
	kind, payload, err := s.receive(maxRequest)
	if err != nil {
		return err
	}
	if kind != kindRequest {
		return unexpected(kind)
	}
	var e envelope
	if err := json.Unmarshal(payload, &e); err != nil {
		return fmt.Errorf("malformed request: %w", err)
	}
	handler := m[e.Service]
	if handler == nil || e.Version != 0 && e.Version != Version {
		err := fmt.Errorf("this sandbox was started by another release, which cannot serve %q to this one", e.Service)
		return hint.With(errcode.OtherRelease.Wrap(err), "stop it with `sandbox down`, then repeat the command")
	}
	return handler(s, e)
}
