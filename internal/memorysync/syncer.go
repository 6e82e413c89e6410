// Package memorysync carries history between a vault, its remote, and the clone
// that a guest has of it.
//
// The host makes every call, and does all the merging. It collects the guest's
// commits as a bundle, admits them to the vault, and delivers the result, which
// the guest only fast-forwards to. So a guest needs no credential, and whatever
// it does to its own history can only add to the vault's.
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
	// pace is how often the vault is looked at, and so the most often that a guest can cause work.
	pace = 500 * time.Millisecond
	// The wait after what failed or was held back doubles from the one to the other.
	firstRetry, lastRetry = 2 * time.Second, time.Minute
	// patience bounds one exchange, push or pull in the background.
	patience = 10 * time.Minute
)

// Syncer serves one guest.
type Syncer struct {
	Place memory.Place
	// Locate, if set, returns where the vault is now, which may have moved with its
	// project. It is called from several goroutines.
	Locate func() (memory.Place, error)
	Guest  wire.Opener
	Name   string // of the sandbox
	Agent  string // its preset's name, if it has one
	Log    *log.Logger
	// NoPush keeps the vault's commits from the remote.
	NoPush bool
	// Secrets, if set, gives values by name to keep out of the vault, besides those
	// of the place's guard. It is called from several goroutines.
	Secrets func() map[string]string

	// exchanging is full during a turn, and guards what the last exchange left behind.
	exchanging chan struct{}
	prepare    sync.Once
	vault      git.ID
	guest      git.ID
	retry      retry

	mu     sync.Mutex
	report Report
}

// Report is what a user should know of a guest's memory. Scripts depend on its JSON.
type Report struct {
	// Problem says why the last exchange failed.
	Problem string `json:"problem,omitempty"`
	// Held says that news waits for an edit in the guest to be committed.
	Held bool `json:"held,omitempty"`
	// Refused is the first of the guest's files that the vault would not take.
	Refused []string `json:"refused,omitempty"`
	// Masked is the first of the secrets that were taken out of the guest's
	// commits, as "NAME in PATH:LINE".
	Masked []string `json:"masked,omitempty"`
	// Unchecked says why a commit since the start was not checked for every secret.
	Unchecked string `json:"unchecked,omitempty"`
}

// Report says how things stand.
func (c *Syncer) Report() Report {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.report
}

// Exchange brings the vault and the guest's commits together.
func (c *Syncer) Exchange(ctx context.Context) error { return c.exchange(ctx, wire.Commits) }

// Save puts all the guest's notes in the vault, committed or not.
func (c *Syncer) Save(ctx context.Context) error {
	if err := c.exchange(ctx, wire.Edits); err == nil || ctx.Err() != nil {
		return err
	}
	// Nobody is left to finish a rebase, or to shorten a huge message.
	return c.exchange(ctx, wire.Files)
}

// takeTurn gives up with ctx, since a stalled guest can make a turn last for minutes.
func (c *Syncer) takeTurn(ctx context.Context) error {
	c.prepare.Do(func() { c.exchanging = make(chan struct{}, 1) })
	select {
	case c.exchanging <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (c *Syncer) endTurn() { <-c.exchanging }

func (c *Syncer) exchange(ctx context.Context, scope wire.CollectScope) error {
	if err := c.takeTurn(ctx); err != nil {
		return err
	}
	defer c.endTurn()
	now, err := c.carry(ctx, scope)
	c.retry.after(err == nil && !now.Held)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil && !errors.Is(err, context.Canceled) {
		if now.Problem = err.Error(); now.Problem != c.report.Problem {
			c.Log.Printf("memory: %q", now.Problem)
		}
	}
	now.Refused = c.extend(c.report.Refused, now.Refused, "refused")
	now.Masked = c.extend(c.report.Masked, now.Masked, "masked")
	now.Unchecked = c.report.Unchecked
	c.report = now
	return err
}

// extend adds to a list of the report, and logs, what is new and has room.
func (c *Syncer) extend(list, more []string, verb string) []string {
	list = slices.Clone(list)
	for _, item := range more {
		if item = fmt.Sprintf("%.200s", item); len(list) < mostPaths && !slices.Contains(list, item) {
			list = append(list, item)
			c.Log.Printf("memory: %s %q", verb, item)
		}
	}
	return list
}

// carry delivers no news to a guest that is being saved, since it is about to stop.
func (c *Syncer) carry(ctx context.Context, scope wire.CollectScope) (Report, error) {
	c.vault = c.head(ctx)
	if _, err := wire.AttachMemory.Call(ctx, c.Guest, wire.None{}); err != nil {
		return Report{}, err
	}
	v, err := c.open(ctx)
	if err != nil {
		return Report{}, err
	}
	defer v.Close()
	got, err := c.collect(ctx, v, scope)
	report := Report{Masked: got.Masked}
	for _, path := range got.Refused {
		report.Refused = append(report.Refused, v.Mask(ctx, path))
	}
	if err == nil && scope == wire.Edits && len(got.Masked) > 0 {
		// Or the next start would offer the originals again, perhaps to a host that
		// cannot read its secrets just then. The notes are saved either way.
		_, _ = c.deliver(ctx, v, got, got.Commit)
	}
	if err != nil || scope != wire.Commits {
		return report, err
	}
	c.guest = got.sent
	if c.vault, err = v.Repo.Head(); err != nil || c.vault == got.sent || c.vault.IsZero() {
		return report, err
	}
	delivered, err := c.deliverHead(ctx, v, got)
	if report.Held = delivered.Held; err == nil && !report.Held {
		c.guest = c.vault
	}
	return report, err
}

// head returns the vault's commit, or zero. An exchange finds out what is wrong.
func (c *Syncer) head(ctx context.Context) git.ID {
	v, err := c.open(ctx)
	if err != nil {
		return git.ID{}
	}
	defer v.Close()
	head, _ := v.Repo.Head()
	return head
}

// Run keeps the guest, the vault and the remote in step until ctx ends. While
// none of them changes, the guest is not woken.
func (c *Syncer) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	commits := make(chan git.ID)
	tasks.Go(func() { c.watch(ctx, commits) })
	tasks.Go(func() { c.keepRemote(ctx) })
	for ctx.Err() == nil {
		var due bool
		select {
		case <-ctx.Done():
		case commit := <-commits:
			due = c.isDue(ctx, &commit)
		case <-time.After(pace):
			due = c.isDue(ctx, nil)
		}
		if due {
			bounded, cancel := context.WithTimeout(ctx, patience)
			_ = c.Exchange(bounded) // it is in the report
			cancel()
		}
	}
}

// isDue takes the guest's commit, if there is word of one.
func (c *Syncer) isDue(ctx context.Context, guest *git.ID) bool {
	if c.takeTurn(ctx) != nil {
		return false
	}
	defer c.endTurn()
	return guest != nil && *guest != c.guest || c.head(ctx) != c.vault || c.retry.isDue()
}

// watch passes on each commit that the guest moves to.
func (c *Syncer) watch(ctx context.Context, commits chan<- git.ID) {
	for known := ""; ; {
		commit, err := wire.WatchMemory.Call(ctx, c.Guest, known)
		if err == nil {
			known = commit
			select {
			case commits <- parse(commit):
			case <-ctx.Done():
			}
		}
		if !pause(ctx) {
			return
		}
	}
}

// pause waits for one step of the pace, and reports whether to go on.
func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pace):
		return true
	}
}

// retry says when to repeat what did not work. The zero value is never.
type retry struct {
	wait time.Duration
	at   time.Time
}

func (r *retry) after(success bool) {
	if success {
		*r = retry{}
		return
	}
	r.wait = min(max(2*r.wait, firstRetry), lastRetry)
	r.at = time.Now().Add(r.wait)
}

func (r *retry) isDue() bool { return r.wait > 0 && time.Now().After(r.at) }
