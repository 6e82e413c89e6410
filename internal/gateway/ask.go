package gateway

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/policy"
)

// A question leaves the queue only by the user's doing or at its timeout, so these also bound how often a guest can ask.
const (
	maxQuestions = 8
	// maxHeld is well below the handshakes that the stack has room for, so that allowed hosts stay in reach.
	maxHeld = 64
	// askAgainAfter is how long a question that was not answered counts as refused.
	askAgainAfter = 10 * time.Minute
)

// Answer is how a question about a host has ended.
type Answer int

// The answers. To say yes is to allow the host with Grant, which ends the question.
const (
	Settled Answer = iota // by a change of the policy, or the end of the guest
	Refused
	Unanswered
)

// Asker asks the user whether to allow a rule, until they answer, their time is up or ctx ends.
// isAllowed then says what the policy has come to.
type Asker func(ctx context.Context, rule string, isAllowed func() bool) Answer

// questions are the hosts that the user is being asked about or has refused, by the rule that would allow each.
type questions struct {
	mu      sync.Mutex
	open    map[string]*question
	refused map[string]refusal
	held    int
}

type question struct {
	target policy.Target
	settle context.CancelFunc
	// done is closed once the question has ended, and any refusal is noted.
	done chan struct{}
}

type refusal struct {
	reason string
	until  time.Time // zero for as long as the gateway lasts
}

func (r refusal) isOver() bool { return !r.until.IsZero() && time.Now().After(r.until) }

// holdForAnswer keeps a connection to a new host waiting for the user. It returns a
// Denial if they do not allow it, and otherwise leaves the verdict to the policy.
func (g *Gateway) holdForAnswer(ctx context.Context, target policy.Target) error {
	rule := g.Policy().Question(target)
	if rule == "" || g.Ask == nil || standIns.Contains(target.Addr) {
		return nil
	}
	q, err := g.joinQuestion(ctx, target, rule)
	if q == nil {
		return err
	}
	<-q.done
	g.questions.mu.Lock()
	defer g.questions.mu.Unlock()
	if g.questions.held--; g.Policy().Question(target) == "" {
		return nil
	}
	return g.questions.denialOf(rule)
}

// joinQuestion counts a connection as held by the question about rule, which it asks if that is new. It returns nil if there is to be none.
func (g *Gateway) joinQuestion(ctx context.Context, target policy.Target, rule string) (*question, error) {
	qs := &g.questions
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if qs.open == nil {
		qs.open, qs.refused = map[string]*question{}, map[string]refusal{}
	}
	maps.DeleteFunc(qs.refused, func(_ string, r refusal) bool { return r.isOver() })
	q := qs.open[rule]
	switch err := qs.denialOf(rule); {
	case g.Policy().Question(target) == "": // it has been granted meanwhile
		return nil, nil
	case err != nil:
		return nil, err
	case qs.held >= maxHeld || q == nil && len(qs.open) >= maxQuestions:
		return nil, policy.Denial{Reason: fmt.Sprintf("too much waits for the user already: at most %d hosts and %d connections", maxQuestions, maxHeld), Allow: rule}
	case q == nil:
		q = &question{target: target, done: make(chan struct{})}
		ctx, q.settle = context.WithCancel(ctx)
		qs.open[rule] = q
		go g.ask(ctx, q, rule)
	}
	qs.held++
	return q, nil
}

func (g *Gateway) ask(ctx context.Context, q *question, rule string) {
	g.Busy(1)
	defer g.Busy(-1)
	defer close(q.done)
	defer q.settle()
	answer := g.Ask(ctx, rule, func() bool { return g.Policy().Judge(q.target) == nil })
	qs := &g.questions
	qs.mu.Lock()
	defer qs.mu.Unlock()
	delete(qs.open, rule)
	switch answer {
	case Refused:
		qs.refused[rule] = refusal{reason: "the user has refused it"}
	case Unanswered:
		qs.refused[rule] = refusal{"the user did not answer in time", time.Now().Add(askAgainAfter)}
	case Settled:
	}
}

// denialOf returns nil unless rule was refused. The caller holds qs.mu.
func (qs *questions) denialOf(rule string) error {
	if r, ok := qs.refused[rule]; ok {
		return policy.Denial{Reason: r.reason, Allow: rule}
	}
	return nil
}

// settleQuestions ends the questions that p decides.
func (g *Gateway) settleQuestions(p policy.Policy) {
	g.questions.mu.Lock()
	defer g.questions.mu.Unlock()
	for _, q := range g.questions.open {
		if p.Question(q.target) == "" {
			q.settle()
		}
	}
}
