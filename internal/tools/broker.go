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
	// Sandbox is the sandbox's name.
	Sandbox string
	// Log takes each Event as a line of JSON.
	Log io.Writer
	// Dir, which is made when needed, holds the results of calls made with --async.
	Dir string
	// Busy, if set, is called with 1 when a call begins and with -1 when it ends.
	Busy func(int)
	// QuestionsChanged, if set, is called when a question has come or gone.
	QuestionsChanged func()

	masker masker
	queue  queue
	jobs   jobs

	mu       sync.Mutex
	grants   []Grant // the sandbox's grants, and then builtIn
	builtIn  []Grant
	open     map[*Namespace]*openNamespace
	shared   []spec.Secret
	private  []spec.Secret
	calls    int
	refusals rateWindow
	unlogged int // refusals left out of the log
	closed   bool
	closing  sync.WaitGroup
}

// openNamespace is the state of a namespace for as long as it is granted.
type openNamespace struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	users  sync.WaitGroup
	starts rateWindow // under Broker.mu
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
		b.open, b.jobs.dir = map[*Namespace]*openNamespace{}, b.Dir
		b.builtIn = []Grant{b.secretGrant(), b.asyncGrant()}
	}
	b.replace(slices.Concat(grants, b.builtIn), errors.New("the user has changed this tool, or taken it away"))
}

// HasGrants reports whether the sandbox has any grant besides the built-in ones.
func (b *Broker) HasGrants() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.grants) > len(b.builtIn)
}

func (b *Broker) replace(grants []Grant, why error) {
	b.grants = grants
	for _, g := range grants {
		if b.open[g.Namespace] == nil {
			o := &openNamespace{}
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

// checkFirst is the hint for a call that was cut off.
const checkFirst = "part or all of the call may have been carried out, so check before you repeat it"

// Close cancels every call, closes every namespace, and waits for that.
func (b *Broker) Close() {
	b.mu.Lock()
	b.closed = true
	b.replace(nil, errors.New("the sandbox was stopped or suspended"))
	b.mu.Unlock()
	b.closing.Wait()
}

// SetSecrets replaces the secrets. The shared ones belong to the sandbox itself; the private ones
// are available only to grants whose Rules name them.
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

// enter keeps a namespace open until leave is called. The returned context ends when the namespace
// is to close.
func (b *Broker) enter(ctx context.Context, ns *Namespace) (_ context.Context, leave func(), _ error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	o := b.open[ns]
	if o == nil {
		return nil, nil, errJustChanged(ns)
	}
	o.users.Add(1)
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(o.ctx, func() { cancel(context.Cause(o.ctx)) })
	return ctx, func() { stop(); cancel(nil); o.users.Done() }, nil
}

func errJustChanged(ns *Namespace) error {
	return fail(ExitBusy, "repeat the call", "the user has just changed %s", ns.Name)
}

// admit counts a call against the limits, until done is called.
func (b *Broker) admit(g Grant) (done func(), _ error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	// The grant may have changed, since a guest can take as long as it likes to send a call's input.
	if !slices.ContainsFunc(b.grants, func(now Grant) bool {
		return now.Namespace == g.Namespace && reflect.DeepEqual(now.ToolRules, g.ToolRules)
	}) {
		return nil, errJustChanged(g.Namespace)
	}
	if b.calls >= maxCalls {
		return nil, fail(ExitBusy, "wait for some to end; `tools async list` shows those in the background", "%d calls are under way, which is the limit", maxCalls)
	}
	calls, per := cmp.Or(g.Calls, defaultCalls), cmp.Or(g.Per, defaultPer)
	if wait := b.open[g.Namespace].starts.take(time.Now(), calls, per); wait > 0 {
		next := "try again in " + formatDuration((wait + time.Second - 1).Truncate(time.Second))
		return nil, fail(ExitBusy, next, "%s is at its limit of %d in %s", g.Namespace.Name, calls, formatDuration(per))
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

// rateWindow is a sliding window that holds the times of recent events.
type rateWindow []time.Time

// take records an event at now and returns 0, unless there have been maxCount events within per.
// In that case it returns how long to wait.
func (w *rateWindow) take(now time.Time, maxCount int, per time.Duration) time.Duration {
	for len(*w) > 0 && now.Sub((*w)[0]) >= per {
		*w = (*w)[1:]
	}
	if len(*w) >= maxCount {
		return per - now.Sub((*w)[len(*w)-maxCount])
	}
	*w = append(*w, now)
	return 0
}

// formatDuration returns d without its trailing zeros, as in "5m".
func formatDuration(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// newID returns a call ID that is short enough to type. A guest cannot guess the next ID, and so
// cannot trick the user into approving one call in place of another.
func newID() string { return strings.ToLower(rand.Text()[:6]) }
