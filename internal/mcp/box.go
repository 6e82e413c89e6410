package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	// startTimeout is below the minute after which many clients give up on a
	// call and tell their model nothing of why.
	startTimeout = 45 * time.Second
	// guestTimeout is how long a guest may take over anything but a command.
	guestTimeout = 5 * time.Minute
)

// box holds the one sandbox that a server is for.
type box struct {
	timeout time.Duration // of one call, with a start

	mu       sync.Mutex
	sandbox  *sandbox.Sandbox
	starting *start // nil unless one is under way
}

// start is an attempt to reach the sandbox, which the calls of the moment share.
type start struct {
	done chan struct{}
	open wire.Opener
	err  error
}

// current returns a handle of the caller's own, since a start may change the name in it.
func (b *box) current() *sandbox.Sandbox {
	b.mu.Lock()
	defer b.mu.Unlock()
	return new(*b.sandbox)
}

// connect brings the sandbox up if need be. That goes on when ctx ends, since a
// first start pulls an image, and no one call may be given the time for it.
func (s *server) connect(ctx context.Context) (wire.Opener, error) {
	attempt := s.begin()
	select {
	case <-attempt.done:
		return attempt.open, attempt.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-time.After(s.box.timeout):
		err := fmt.Errorf("the sandbox is still starting (%s), so nothing was done", cmp.Or(s.report.doing(), "Booting"))
		return nil, hint.With(err, "repeat the call; a first start can take some minutes")
	}
}

func (s *server) begin() *start {
	b := &s.box
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.starting == nil {
		attempt, target := &start{done: make(chan struct{})}, new(*b.sandbox)
		b.starting = attempt
		s.working.Go(func() {
			defer close(attempt.done)
			attempt.open, attempt.err = target.Connect(s.life)
			b.mu.Lock()
			defer b.mu.Unlock()
			b.sandbox, b.starting = target, nil
		})
	}
	return b.starting
}

// enter is connect for a call that must see the project as it is now.
func (s *server) enter(ctx context.Context) (wire.Opener, error) {
	if _, err := s.connect(ctx); err != nil {
		return nil, err
	}
	return s.box.current().Enter(ctx)
}

// ask makes a call to the guest, with a time limit.
func ask(ctx context.Context, open wire.Opener, do func(context.Context, wire.Opener) (reply, error)) (reply, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, guestTimeout, fmt.Errorf("the sandbox did not answer within %v", guestTimeout))
	defer cancel()
	r, err := do(ctx, open)
	return r, fromGuest(err)
}

// fromGuest marks the error of a call to the guest as safe to show, and adds a hint if the connection was lost.
func fromGuest(err error) error {
	if errors.Is(err, wire.ErrLost) {
		err = hint.With(err, "it was stopped, suspended or restored, or it crashed; the next call brings it back")
	}
	return inGuest(err)
}
