package browser

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/browser/chromium"
	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/tools"
)

const (
	defaultDuration = 15 * time.Minute
	maxDuration     = 2 * time.Hour
	// saveTimeout bounds a save that no caller waits for.
	saveTimeout = 2 * time.Minute
	// maxEndedLeases is how many ended leases are remembered, so that an error can say why each ended.
	maxEndedLeases = 32
)

// Machine is where one lease's Chromium runs.
type Machine interface {
	// The stream is Chromium's DevTools pipe. Close ends the machine, waits for that, and may be repeated.
	io.ReadWriteCloser
	// Allow replaces the machine's network policy, which at first allows nothing.
	Allow(policy.Policy)
	Denials(since time.Time) []gateway.Entry
}

// Leases manages the browser leases of one sandbox. Set its fields once, and then call Grant.
type Leases struct {
	Home    Home
	Sandbox string
	// Start returns a machine whose Chromium has no page open. The machine outlives ctx.
	Start func(ctx context.Context, slot *Slot) (Machine, error)
	// Shared returns the secrets that were given to the sandbox itself.
	Shared func() []spec.Secret
	Log    *log.Logger

	mu    sync.Mutex
	grant spec.Browser
	open  []*lease // oldest first
	ended []endedLease
	// unsaved says, for each identity, why its last writer did not save all of it.
	unsaved map[string]string
}

type endedLease struct{ id, why string }

// lease is a running browser. A caller must send to turn before using it, and receive afterwards.
type lease struct {
	slot    *Slot
	machine Machine
	browser *chromium.Browser
	turn    chan struct{}
	// over is cancelled when the lease is to end, which also cancels the running action.
	over context.Context
	stop context.CancelCauseFunc
	// gone is closed once the slot is free.
	gone chan struct{}
	// expires is guarded by Leases.mu. It has no monotonic reading, so that a host's sleep counts.
	expires time.Time
	// deniedSince is the time up to which the agent has been told of denials.
	deniedSince time.Time
	saved       bool
	// caveat says what the save has left out.
	caveat string
}

// Grant applies g, to running leases too. A lease that g does not allow ends without saving.
func (ls *Leases) Grant(g spec.Browser) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.grant = g; ls.unsaved == nil {
		ls.unsaved = map[string]string{}
	}
	for _, l := range ls.open {
		ls.enforce(l)
	}
}

var errRevoked = errors.New("its identity is no longer granted")

// enforce is called with ls.mu held.
func (ls *Leases) enforce(l *lease) {
	if l.machine.Allow(ls.grant.Policy); checkGrant(ls.grant, l.slot.Lease) != nil {
		l.stop(errRevoked)
	}
}

func (ls *Leases) granted() spec.Browser {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.grant
}

func expiry(term time.Duration) (time.Time, error) {
	if term < 0 || term > maxDuration {
		return time.Time{}, tools.WithExit(hint.With(fmt.Errorf("a lease cannot last %v", term), "ask for up to %v, and extend it when you need to", maxDuration), tools.ExitUsage)
	}
	return time.Now().Add(cmp.Or(term, defaultDuration) + time.Second - 1).UTC().Truncate(time.Second), nil
}

func (ls *Leases) acquire(ctx context.Context, want Lease, term time.Duration) (_ Lease, err error) {
	if want.Expires, err = expiry(term); err != nil {
		return Lease{}, err
	}
	if err := checkGrant(ls.granted(), want); err != nil {
		return Lease{}, err
	}
	want.Sandbox = ls.Sandbox
	slot, err := ls.Home.Take(ctx, want)
	if errors.Is(err, ErrBusy) {
		err = tools.WithExit(err, tools.ExitBusy)
	}
	if err != nil {
		return Lease{}, err
	}
	l := &lease{slot: slot, turn: make(chan struct{}, 1), gone: make(chan struct{}), deniedSince: time.Now()}
	if err = ls.start(ctx, l); err == nil {
		// The time that the start took does not count against the lease.
		l.expires, _ = expiry(term)
		err = cmp.Or(slot.writeExpiry(ctx, l.expires), context.Cause(ctx))
	}
	if err != nil {
		l.free()
		return Lease{}, err
	}
	l.over, l.stop = context.WithCancelCause(context.Background())
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.open = append(ls.open, l)
	ls.enforce(l)
	go ls.watch(l)
	return l.describe(), nil
}

func (ls *Leases) start(ctx context.Context, l *lease) error {
	state, err := l.slot.Load(ctx)
	if err != nil {
		return err
	}
	machine, err := ls.Start(ctx, l.slot)
	if err == nil {
		l.machine = machine
		l.browser, err = chromium.Attach(ctx, machine, chromium.Options{State: state})
	}
	if err != nil {
		return tools.WithExit(fmt.Errorf("the browser did not start: %w", err), tools.ExitBroken)
	}
	return nil
}

func (l *lease) free() {
	if l.machine != nil {
		_ = l.machine.Close()
	}
	l.slot.Free()
}

// describe is called with Leases.mu held.
func (l *lease) describe() Lease {
	described := l.slot.Lease
	described.Expires = l.expires
	return described
}

func (l *lease) save(ctx context.Context) error {
	if !l.slot.Write {
		return nil
	}
	state, err := l.browser.State(ctx)
	if err == nil {
		err = l.slot.Save(ctx, state)
	}
	if l.saved = err == nil; err != nil {
		return fmt.Errorf("%s could not be saved, and is as it was: %w", l.slot.Identity, err)
	}
	l.caveat = l.browser.Mask(state.Caveat())
	return nil
}

// watch is the only place where a lease ends.
func (ls *Leases) watch(l *lease) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for l.over.Err() == nil {
		select {
		case <-l.over.Done():
		case <-l.browser.Done():
			l.stop(errors.New("its browser crashed"))
		case now := <-ticker.C:
			ls.mu.Lock()
			if now.After(l.expires) {
				l.stop(errors.New("it expired"))
			}
			ls.mu.Unlock()
		}
	}
	l.turn <- struct{}{}
	cause := context.Cause(l.over)
	why := cause.Error()
	mustSave := l.slot.Write && !errors.Is(cause, errRevoked) && !errors.Is(cause, errDiscarded)
	if mustSave && !l.saved {
		ctx, cancel := context.WithTimeout(context.Background(), saveTimeout)
		// This is the last chance to save, so close the pages in case one hangs.
		_ = l.browser.CloseTabs(ctx)
		if err := l.save(ctx); err != nil {
			why += "; " + l.browser.Mask(err.Error())
		}
		cancel()
	}
	if l.saved {
		why += ", and " + l.slot.Identity + " was saved" + l.caveat
	}
	l.browser.Close()
	l.free()
	ls.Log.Printf("browser lease %s has ended: %s", l.slot.ID, why)
	ls.mu.Lock()
	ls.open = slices.DeleteFunc(ls.open, func(other *lease) bool { return other == l })
	ls.ended = append(ls.ended[max(0, len(ls.ended)-maxEndedLeases):], endedLease{l.slot.ID, why})
	if l.saved && l.caveat == "" {
		delete(ls.unsaved, l.slot.Identity)
	} else if mustSave {
		ls.unsaved[l.slot.Identity] = fmt.Sprintf("browser lease %s has ended: %s", l.slot.ID, why)
	}
	ls.mu.Unlock()
	close(l.gone)
}

// find returns the lease with an ID. If id is empty, it returns the only lease.
func (ls *Leases) find(id string) (*lease, error) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if id == "" && len(ls.open) > 1 {
		return nil, tools.WithExit(hint.With(errors.New("this sandbox has several leases"), "choose one with --lease; `tools browser list` lists them"), tools.ExitUsage)
	}
	for _, l := range ls.open {
		if id == "" || l.slot.ID == id {
			return l, nil
		}
	}
	err := errors.New("this sandbox has no lease")
	if id != "" {
		err = fmt.Errorf("%w %.40q", err, id)
	}
	for _, e := range ls.ended {
		if id == "" || e.id == id {
			err = fmt.Errorf("lease %s has ended: %s", e.id, e.why)
		}
	}
	return nil, hint.With(err, "`tools browser acquire` gives a new one")
}

// use calls do with exclusive use of a lease.
func (ls *Leases) use(ctx context.Context, id string, do func(context.Context, *lease) error) error {
	l, err := ls.find(id)
	if err != nil {
		return err
	}
	select {
	case l.turn <- struct{}{}:
		acting, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(l.over, cancel)()
		if err = l.over.Err(); err == nil {
			err = l.masked(do(acting, l))
		}
		<-l.turn
	case <-l.over.Done():
		err = l.over.Err()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	select {
	case <-l.browser.Done():
	default:
		if l.over.Err() == nil {
			return err
		}
	}
	select {
	case <-l.gone:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if err != nil {
		_, err = ls.find(l.slot.ID)
	}
	return err
}

// masked hides secrets in an error, which may quote a page.
func (l *lease) masked(err error) error {
	if err == nil || l.browser.Mask(err.Error()) == err.Error() {
		return err
	}
	return hint.With(errors.New(l.browser.Mask(err.Error())), "%s", hint.Of(err))
}

func (ls *Leases) extend(ctx context.Context, id string, term time.Duration) (described Lease, err error) {
	expires, err := expiry(term)
	if err != nil {
		return Lease{}, err
	}
	err = ls.use(ctx, id, func(ctx context.Context, l *lease) error {
		if err := l.slot.writeExpiry(ctx, expires); err != nil {
			return err
		}
		ls.mu.Lock()
		defer ls.mu.Unlock()
		l.expires = expires
		described = l.describe()
		return l.over.Err()
	})
	return described, err
}

var errDiscarded = errors.New("it was released without saving")

// release ends a lease. If the identity cannot be saved, the lease goes on, so that nothing is lost.
func (ls *Leases) release(ctx context.Context, id string, discard bool) (released Lease, caveat string, err error) {
	err = ls.use(ctx, id, func(ctx context.Context, l *lease) error {
		if released = l.slot.Lease; discard {
			l.stop(errDiscarded)
			return nil
		}
		if err := l.save(ctx); err != nil {
			return hint.With(err, "the lease goes on: %s, or give it up with --discard", cmp.Or(hint.Of(err), "release it again"))
		}
		caveat = l.caveat
		l.stop(errors.New("it was released"))
		return nil
	})
	return released, caveat, err
}

func (ls *Leases) list() []Lease {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	list := []Lease{}
	for _, l := range ls.open {
		list = append(list, l.describe())
	}
	return list
}

// Unsaved returns a message for each identity that this sandbox's last writing lease did not save in full.
func (ls *Leases) Unsaved() []string {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return slices.Sorted(maps.Values(ls.unsaved))
}

// Close ends every lease as if it had expired, and waits until they have ended.
func (ls *Leases) Close() {
	ls.mu.Lock()
	open := slices.Clone(ls.open)
	ls.mu.Unlock()
	for _, l := range open {
		l.stop(errors.New("its sandbox stopped, or was granted no browser any more"))
	}
	for _, l := range open {
		<-l.gone
	}
}
