package tools

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/spec"
)

// maxCalls is how many calls of one sandbox can run or wait at once.
const maxCalls = 32

// Broker serves the calls of one sandbox. Its fields are set once, and Grant is
// called before anything else.
type Broker struct {
	// Sandbox is its name.
	Sandbox string
	// Log takes each Event as a line of JSON.
	Log io.Writer
	// Dir, which is made when needed, holds the results of calls made with --async.
	Dir string
	// Busy, if set, is told of each call that begins, with 1, and ends, with -1.
	Busy func(int)

	masker masker
	queue  queue
	jobs   jobs

	mu       sync.Mutex
	grants   []Grant // the sandbox's, and then ours
	builtIn  []Grant
	open     map[*Namespace]*opened
	shared   []spec.Secret
	private  []spec.Secret
	calls    int
	refusals window
	unlogged int // refusals
	closed   bool
	closing  sync.WaitGroup
}

// opened is the life of a namespace.
type opened struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	users  sync.WaitGroup
	begun  window // under Broker.mu
}

// Grant replaces what the sandbox may use. The calls of a namespace that is
// not granted again are cancelled.
func (b *Broker) Grant(grants ...Grant) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return
	}
	if b.open == nil {
		b.open, b.jobs.dir = map[*Namespace]*opened{}, b.Dir
		b.builtIn = []Grant{b.secretGrant(), b.asyncGrant()}
	}
	b.replace(slices.Concat(grants, b.builtIn), errors.New("the user has changed this tool, or taken it away"))
}

// HasGrants reports whether the sandbox has more than what every one has.
func (b *Broker) HasGrants() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.grants) > len(b.builtIn)
}

func (b *Broker) replace(grants []Grant, why error) {
	b.grants = grants
	for _, g := range grants {
		if b.open[g.Namespace] == nil {
			o := &opened{}
			o.ctx, o.cancel = context.WithCancelCause(context.Background())
			b.open[g.Namespace] = o
		}
	}
	for ns, o := range b.open {
		if slices.ContainsFunc(grants, func(g Grant) bool { return g.Namespace == ns }) {
			continue
		}
		delete(b.open, ns)
		o.cancel(fail(ExitBroken, checkFirst, "%w", why))
		b.closing.Go(func() {
			if o.users.Wait(); ns.Close != nil {
				ns.Close()
			}
		})
	}
}

// checkFirst is the next step after a call that was cut off.
const checkFirst = "part or all of the call may have been carried out, so check before you repeat it"

// Close cancels every call, closes every namespace, and waits for that.
func (b *Broker) Close() {
	b.mu.Lock()
	b.closed = true
	b.replace(nil, errors.New("the sandbox was stopped or suspended"))
	b.mu.Unlock()
	b.closing.Wait()
}

// SetSecrets replaces the secrets that the sandbox has itself, and those that
// only the Rules of a grant give access to.
func (b *Broker) SetSecrets(shared, private []spec.Secret) {
	for _, secret := range slices.Concat(shared, private) {
		b.masker.addSecret(secret.Value)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.shared, b.private = shared, private
}

func (b *Broker) secret(name string, rules spec.ToolRules) (spec.Secret, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	known := b.shared
	if slices.Contains(rules.Secrets, name) {
		known = slices.Concat(b.private, known)
	}
	return findSecret(known, name)
}

func findSecret(known []spec.Secret, name string) (spec.Secret, error) {
	if at := slices.IndexFunc(known, func(s spec.Secret) bool { return s.Name == name }); at >= 0 {
		return known[at], nil
	}
	return spec.Secret{}, fail(ExitRefused, fmt.Sprintf("ask the user for it with `tools secret request %.128s`", name), "this sandbox has no secret %.128s", name)
}

func (b *Broker) granted() []Grant {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.grants
}

// enter keeps a namespace open until leave is called, and ends ctx if it is to be closed.
func (b *Broker) enter(ctx context.Context, ns *Namespace) (_ context.Context, leave func(), _ error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	o := b.open[ns]
	if o == nil {
		return nil, nil, justChanged(ns)
	}
	o.users.Add(1)
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(o.ctx, func() { cancel(context.Cause(o.ctx)) })
	return ctx, func() { stop(); cancel(nil); o.users.Done() }, nil
}

func justChanged(ns *Namespace) error {
	return fail(ExitBusy, "repeat the call", "the user has just changed %s", ns.Name)
}

// admit counts a call against the limits, until done is called.
func (b *Broker) admit(g Grant) (done func(), _ error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	// A guest can take as long as it likes to send a call's input.
	if !slices.ContainsFunc(b.grants, func(now Grant) bool {
		return now.Namespace == g.Namespace && reflect.DeepEqual(now.ToolRules, g.ToolRules)
	}) {
		return nil, justChanged(g.Namespace)
	}
	if b.calls >= maxCalls {
		return nil, fail(ExitBusy, "wait for some to end; `tools async list` shows those in the background", "%d calls are under way, which is the limit", maxCalls)
	}
	calls, per := cmp.Or(g.Calls, defaultCalls), cmp.Or(g.Per, defaultPer)
	if wait := b.open[g.Namespace].begun.take(time.Now(), calls, per); wait > 0 {
		next := "try again in " + span((wait + time.Second - 1).Truncate(time.Second))
		return nil, fail(ExitBusy, next, "%s is at its limit of %d in %s", g.Namespace.Name, calls, span(per))
	}
	b.calls++
	b.busy(1)
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.calls--
		b.busy(-1)
	}, nil
}

func (b *Broker) busy(change int) {
	if b.Busy != nil {
		b.Busy(change)
	}
}

// window is the times at which something was let happen.
type window []time.Time

// take lets it happen now, or returns how long it must wait to be one of most in per.
func (w *window) take(now time.Time, most int, per time.Duration) time.Duration {
	for len(*w) > 0 && now.Sub((*w)[0]) >= per {
		*w = (*w)[1:]
	}
	if len(*w) >= most {
		return per - now.Sub((*w)[len(*w)-most])
	}
	*w = append(*w, now)
	return 0
}

// span returns d without its trailing zeros, as in "5m".
func span(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// newID returns a name for a call that is short enough to type. A guest cannot
// guess the next, and so cannot have the user approve one call for another.
func newID() string { return strings.ToLower(rand.Text()[:6]) }
