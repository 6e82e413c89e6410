package workspace

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/inotify"
	"github.com/sandbox/sandbox/internal/wire"
)

// Watch syncs a workspace whenever its project changes. It decides only when: each round is a whole
// sync, under the same rules as the one before a command. The listing of that sync says which folders
// to watch, so a tree that stays out is not watched.
type Watch struct {
	// wake tells Run to look at the schedule again.
	wake chan struct{}

	mu       sync.Mutex
	schedule schedule
	// events is nil while the project is polled, and unwatchable then says why until a sync has reported it.
	events      *inotify.Queue
	unwatchable error
	folders     map[inotify.ID]watchedFolder
	// listings counts the listings that have begun.
	listings int
	// leftOut has the sorted files, and with a final "/" the folders, that the last listing passed over.
	leftOut []string
	repos   []git.WorkTree
	// rulesChanged says that git or a file of rules has been at work since this round began.
	rulesChanged bool
}

var (
	// ErrNoCopy reports a guest that has not had its first copy, which is left to a command.
	ErrNoCopy = errors.New("the project has not been copied yet")
	// ErrUnsettled reports a round that was given up because git or the project's rules were changing.
	ErrUnsettled = errors.New("the project is changing")
)

// NewWatch returns a Watch whose first round is due, since the project may have changed while nothing watched.
func NewWatch() *Watch {
	w := &Watch{wake: make(chan struct{}, 1), folders: map[inotify.ID]watchedFolder{}}
	w.events, w.unwatchable = inotify.Open()
	w.schedule.noteChange(time.Now())
	return w
}

// Run calls round for each burst of changes until ctx ends. round must pass w to SyncWatched.
// While nothing changes, no timer runs.
func (w *Watch) Run(ctx context.Context, round func(context.Context) (Synced, error)) {
	if events := w.events; events != nil {
		defer events.Close()
		go func() {
			for events.Wait() {
				w.takeEvents()
			}
		}()
	}
	for w.awaitRound(ctx) {
		began := time.Now()
		roundCtx, end := context.WithCancel(ctx)
		synced, err := round(roundCtx)
		end()
		w.mu.Lock()
		w.schedule.noteRound(began, time.Now(), synced, err)
		if w.events == nil {
			w.schedule.poll(began, time.Now())
		}
		w.mu.Unlock()
	}
}

// Retry repeats the last round if it has left something unsent. It is for after a command, which may have removed the obstacle.
func (w *Watch) Retry() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.schedule.noteCommand(time.Now())
	w.signal()
}

func (w *Watch) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// awaitRound reports false once ctx has ended.
func (w *Watch) awaitRound(ctx context.Context) bool {
	for ctx.Err() == nil {
		var timer <-chan time.Time
		if due := w.beginIfDue(); due.IsZero() {
			return true
		} else if due != never {
			timer = time.After(time.Until(due))
		}
		select {
		case <-ctx.Done():
		case <-w.wake:
		case <-timer:
		}
	}
	return false
}

// beginIfDue returns when the next round is due, or the zero time if it begins now.
func (w *Watch) beginIfDue() time.Time {
	w.takeEvents()
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	if due := w.schedule.due(); due.After(now) {
		return due
	}
	// Without events nothing would tell of git's end, so the round itself looks for it.
	if until := gitBusyUntil(w.repos); until.After(now) && w.events != nil {
		return until
	}
	w.schedule.begin()
	w.rulesChanged = false
	return time.Time{}
}

// checkSettled fails if the listing of this round may show half of a checkout, or may have been made under half of a rule.
func (w *Watch) checkSettled() error {
	if w == nil {
		return nil
	}
	w.takeEvents()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.rulesChanged || gitBusyUntil(w.repos).After(time.Now()) {
		return ErrUnsettled
	}
	return nil
}

// interruptible makes a connection fail once the context of its round ends. A supervisor's own connections
// are multiplexed streams, which a guest can hold open after they have been closed.
func interruptible(guest wire.Opener) wire.Opener {
	return func(ctx context.Context) (net.Conn, error) {
		conn, err := guest(ctx)
		if err == nil {
			context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })
		}
		return conn, err
	}
}

// SyncWatched is Sync for a round of watch. What Sync reports only once is kept for the next Sync or Integrate.
func (w *Workspace) SyncWatched(ctx context.Context, watch *Watch) (s Synced, err error) {
	lock, err := w.lock(ctx)
	if err != nil {
		return s, err
	}
	defer lock.Close()
	if s.Before, err = w.LastReport(); err != nil {
		return s, ErrNoCopy
	}
	watched := *w
	watched.watch = watch
	err = watched.sync(ctx, &s, false)
	s.Warnings = append(s.Warnings, watch.takeWarnings()...)
	w.keepUnreported(s)
	return s, err
}
