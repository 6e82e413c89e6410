// Package memorysync syncs a vault with its remote and with a guest's clone. It runs
// on the host; the guest's half is package memoryclone.
//
// The host makes every call, and does all the merging. It collects the guest's
// commits as a bundle, admits them to the vault, and delivers the result, to which
// the guest only fast-forwards. So a guest needs no credential, and nothing that it
// does to its own history can remove commits from the vault.
package memorysync

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/memory"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	// pollInterval is how often the vault is checked. It also limits how often a guest
	// can cause work.
	pollInterval = 500 * time.Millisecond
	// After a failed or held exchange, the delay doubles from minRetryDelay to maxRetryDelay.
	minRetryDelay, maxRetryDelay = 2 * time.Second, time.Minute
	// syncTimeout bounds one exchange, push or pull in the background.
	syncTimeout = 10 * time.Minute
)

// Syncer syncs the memory of one guest.
type Syncer struct {
	Place memory.Place
	// Locate, if set, returns where the vault is now, which may have moved with its
	// project. It is called from several goroutines.
	Locate func() (memory.Place, error)
	Guest  wire.Opener
	Name   string // of the sandbox
	Agent  string // the name of the agent's preset, if there is one
	Log    *log.Logger
	// NoPush disables pushing to the remote.
	NoPush bool
	// Secrets, if set, returns secrets by name to keep out of the vault, in addition to
	// those of Place.Guard. It is called from several goroutines.
	Secrets func() map[string]string

	// exchanging is a lock that is held during an exchange. It guards the heads that the
	// last exchange saw, and retry.
	exchanging chan struct{}
	initLock   sync.Once
	vaultHead  git.ID
	guestHead  git.ID
	retry      retry

	mu     sync.Mutex
	report Report
}

// Report is the state of a guest's memory sync. Scripts depend on its JSON.
type Report struct {
	// Problem says why the last exchange failed.
	Problem string `json:"problem,omitempty"`
	// Held says that incoming commits wait until an edit in the guest is committed or undone.
	Held bool `json:"held,omitempty"`
	// Refused lists the first few of the guest's files that the vault refused.
	Refused []string `json:"refused,omitempty"`
	// Masked lists the first few secrets that were masked in the guest's commits, as
	// "NAME in PATH:LINE".
	Masked []string `json:"masked,omitempty"`
	// Unchecked says why a commit since the start was not checked for every secret.
	Unchecked string `json:"unchecked,omitempty"`
}

// Report returns the current state.
func (s *Syncer) Report() Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.report
}

// Exchange merges the guest's commits into the vault, and sends the result to the guest.
func (s *Syncer) Exchange(ctx context.Context) error { return s.exchange(ctx, wire.Commits, false) }

// Settle is Exchange that first commits the guest's pending edits, if it can. It is for a guest that may be copied: each
// copy would commit them for itself, and the last to do so would put them over what the others had written since.
func (s *Syncer) Settle(ctx context.Context) error {
	if err := s.exchange(ctx, wire.Edits, false); err == nil || ctx.Err() != nil {
		return err
	}
	return s.Exchange(ctx)
}

// Save puts all the guest's notes in the vault, committed or not.
func (s *Syncer) Save(ctx context.Context) error {
	if err := s.exchange(ctx, wire.Edits, true); err == nil || ctx.Err() != nil {
		return err
	}
	// Fall back to the files, since nobody is left to finish a rebase or shorten a huge message.
	return s.exchange(ctx, wire.Files, true)
}

// lockExchange waits for the lock until ctx ends, since a stalled guest can hold it for minutes.
func (s *Syncer) lockExchange(ctx context.Context) error {
	s.initLock.Do(func() { s.exchanging = make(chan struct{}, 1) })
	select {
	case s.exchanging <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *Syncer) unlockExchange() { <-s.exchanging }

func (s *Syncer) exchange(ctx context.Context, scope wire.CollectScope, isLast bool) error {
	if err := s.lockExchange(ctx); err != nil {
		return err
	}
	defer s.unlockExchange()
	now, err := s.transfer(ctx, scope, isLast)
	s.retry.after(err == nil && !now.Held)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && !errors.Is(err, context.Canceled) {
		if now.Problem = err.Error(); now.Problem != s.report.Problem {
			s.Log.Printf("memory: %q", now.Problem)
		}
	}
	now.Refused = s.extend(s.report.Refused, now.Refused, "refused")
	now.Masked = s.extend(s.report.Masked, now.Masked, "masked")
	now.Unchecked = s.report.Unchecked
	s.report = now
	return err
}

// extend appends new items to a list of the report, up to maxReported, and logs them.
func (s *Syncer) extend(list, more []string, verb string) []string {
	list = slices.Clone(list)
	for _, item := range more {
		if item = fmt.Sprintf("%.200s", item); len(list) < maxReported && !slices.Contains(list, item) {
			list = append(list, item)
			s.Log.Printf("memory: %s %q", verb, item)
		}
	}
	return list
}

// transfer runs one exchange. The last is of a guest that is about to stop, and so
// gets no incoming commits.
func (s *Syncer) transfer(ctx context.Context, scope wire.CollectScope, isLast bool) (Report, error) {
	s.vaultHead = s.head(ctx)
	if _, err := wire.AttachMemory.Call(ctx, s.Guest, wire.None{}); err != nil {
		return Report{}, err
	}
	v, err := s.open(ctx)
	if err != nil {
		return Report{}, err
	}
	defer v.Close()
	got, err := s.collect(ctx, v, scope)
	report := Report{Masked: got.Masked}
	for _, path := range got.Refused {
		report.Refused = append(report.Refused, v.Mask(ctx, path))
	}
	if err == nil && isLast && scope == wire.Edits && len(got.Masked) > 0 {
		// Replace the guest's unmasked commits, or the next start would send them again, perhaps
		// when the host cannot read its secrets. The notes are saved even if this fails.
		_, _ = s.deliver(ctx, v, got, got.Commit)
	}
	if err != nil || isLast {
		return report, err
	}
	s.guestHead = got.sent
	if s.vaultHead, err = v.Repo.Head(); err != nil || s.vaultHead == got.sent || s.vaultHead.IsZero() {
		return report, err
	}
	delivered, err := s.deliverHead(ctx, v, got)
	if report.Held = delivered.Held; err == nil && !report.Held {
		s.guestHead = s.vaultHead
	}
	return report, err
}

// head returns the vault's head, or zero on an error, which the next exchange reports.
func (s *Syncer) head(ctx context.Context) git.ID {
	v, err := s.open(ctx)
	if err != nil {
		return git.ID{}
	}
	defer v.Close()
	head, _ := v.Repo.Head()
	return head
}

// Run keeps the guest, the vault and the remote in sync until ctx ends. It does not
// wake the guest unless one of them changes.
func (s *Syncer) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	commits := make(chan git.ID)
	tasks.Go(func() { s.watch(ctx, commits) })
	tasks.Go(func() { s.remoteLoop(ctx) })
	for ctx.Err() == nil {
		var due bool
		select {
		case <-ctx.Done():
		case commit := <-commits:
			due = s.isDue(ctx, &commit)
		case <-time.After(pollInterval):
			due = s.isDue(ctx, nil)
		}
		if due {
			bounded, cancel := context.WithTimeout(ctx, syncTimeout)
			_ = s.Exchange(bounded) // the error is in the report
			cancel()
		}
	}
}

// isDue reports whether an exchange is needed. guest is the guest's new head, or nil.
func (s *Syncer) isDue(ctx context.Context, guest *git.ID) bool {
	if s.lockExchange(ctx) != nil {
		return false
	}
	defer s.unlockExchange()
	return guest != nil && *guest != s.guestHead || s.head(ctx) != s.vaultHead || s.retry.isDue()
}

// watch sends the guest's head to commits whenever it changes.
func (s *Syncer) watch(ctx context.Context, commits chan<- git.ID) {
	for known := ""; ; {
		commit, err := wire.WatchMemory.Call(ctx, s.Guest, known)
		if err == nil {
			known = commit
			select {
			case commits <- git.IDOrZero(commit):
			case <-ctx.Done():
			}
		}
		if !pause(ctx) {
			return
		}
	}
}

// pause waits for pollInterval, and returns false if ctx ends first.
func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pollInterval):
		return true
	}
}

// retry schedules the next attempt after a failure. The zero value schedules none.
type retry struct {
	wait time.Duration
	at   time.Time
}

func (r *retry) after(success bool) {
	if success {
		*r = retry{}
		return
	}
	r.wait = min(max(2*r.wait, minRetryDelay), maxRetryDelay)
	r.at = time.Now().Add(r.wait)
}

func (r *retry) isDue() bool { return r.wait > 0 && time.Now().After(r.at) }
