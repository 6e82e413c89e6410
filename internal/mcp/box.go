package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	// startPatience is below the minute after which many clients give up on a
	// call and tell their model nothing of why.
	startPatience = 45 * time.Second
	// guestPatience is how long a guest may take over anything but a command.
	guestPatience = 5 * time.Minute
)

// box is the one sandbox that a server is for.
type box struct {
	patience time.Duration // of one call, with a start

	mu       sync.Mutex
	target   sandbox.Target
	starting *start // nil unless one is under way
}

// start is an attempt to reach the sandbox, which the calls of the moment share.
type start struct {
	done chan struct{}
	open wire.Opener
	err  error
}

func (b *box) name() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.target.Name
}

// upOptions ask for nothing and trust nothing new: the client may have had a
// hand in sandbox.toml since the server began.
func upOptions() sandbox.UpOptions { return sandbox.UpOptions{Load: config.ProcessEnv().Load} }

// connect brings the sandbox up if need be. That goes on when ctx ends, since a
// first start pulls an image, and no one call may be given the time for it.
func (s *server) connect(ctx context.Context) (wire.Opener, error) {
	attempt := s.begin()
	select {
	case <-attempt.done:
		return attempt.open, attempt.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-time.After(s.box.patience):
		err := fmt.Errorf("the sandbox is still starting (%s), so nothing was done", cmp.Or(s.report.doing(), "Booting"))
		return nil, hint.With(err, "repeat the call; a first start can take some minutes")
	}
}

func (s *server) begin() *start {
	b := &s.box
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.starting == nil {
		attempt, target := &start{done: make(chan struct{})}, b.target
		b.starting = attempt
		s.working.Go(func() {
			defer close(attempt.done)
			attempt.open, attempt.err = s.reach(&target)
			b.mu.Lock()
			defer b.mu.Unlock()
			b.target, b.starting = target, nil
		})
	}
	return b.starting
}

func (s *server) reach(target *sandbox.Target) (wire.Opener, error) {
	open, err := s.manager.Connect(s.life, target, upOptions())
	if err != nil {
		return nil, err
	}
	// The first connection is already made, and some tools would leave it open.
	if conn, err := open(s.life); err == nil {
		_ = conn.Close()
	}
	return func(ctx context.Context) (net.Conn, error) {
		conn, err := open(ctx)
		if err != nil {
			return nil, cmp.Or(context.Cause(ctx), wire.ErrLost) // the socket's error has its path
		}
		return conn, nil
	}, nil
}

// enter is connect for a call that must see the project as it is now.
func (s *server) enter(ctx context.Context) (wire.Opener, error) {
	open, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	w, err := s.manager.Sync(ctx, s.box.name(), upOptions())
	if err != nil && w != nil && ctx.Err() == nil {
		// As for a shell: a command is how the agent frees a full disk.
		s.report.Warnf("%s is out of date: %v", wire.Workspace, err)
		return open, nil
	}
	return open, err
}

// ask bounds a call to the guest.
func ask(ctx context.Context, open wire.Opener, do func(context.Context, wire.Opener) (reply, error)) (reply, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, guestPatience, fmt.Errorf("the sandbox did not answer within %v", guestPatience))
	defer cancel()
	r, err := do(ctx, open)
	return r, fromGuest(err)
}

// fromGuest is for the error of a call to the guest.
func fromGuest(err error) error {
	if errors.Is(err, wire.ErrLost) {
		err = hint.With(err, "it was stopped, suspended or restored, or it crashed; the next call brings it back")
	}
	return inGuest(err)
}
