package tools

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/hint"
)

// Question is a call that waits for the user.
type Question struct {
	Summary
	// Input is the standard input that a host command would get.
	Input []byte `json:"stdin,omitempty"`
	// Secret is set if the call asks the user for a secret.
	Secret *SecretRequest `json:"secret,omitempty"`
	// Host is set for a connection that waits under --net ask. It is the rule that would allow that.
	Host    string    `json:"host,omitempty"`
	Asked   time.Time `json:"asked"`
	Expires time.Time `json:"expires"`
}

// Answer is the user's reply to a Question.
type Answer struct {
	ID      string `json:"id"`
	Approve bool   `json:"approve"`
	// Reason is passed on to the caller of a rejected call.
	Reason string `json:"reason,omitempty"`
}

// queue holds the questions, oldest first. Whoever removes a question decides its outcome.
type queue struct {
	mu      sync.Mutex
	waiting []waiting
}

type waiting struct {
	Question
	answer chan Answer
}

func (b *Broker) enqueue(w waiting) {
	defer b.noteQuestions()
	b.queue.mu.Lock()
	defer b.queue.mu.Unlock()
	b.queue.waiting = append(b.queue.waiting, w)
}

func (b *Broker) noteQuestions() {
	if b.QuestionsChanged != nil {
		b.QuestionsChanged()
	}
}

func (b *Broker) dequeue(id string) (w waiting, ok bool) {
	defer b.noteQuestions()
	q := &b.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if at := slices.IndexFunc(q.waiting, func(w waiting) bool { return w.ID == id }); at >= 0 {
		w, ok = q.waiting[at], true
		q.waiting = slices.Delete(q.waiting, at, at+1)
	}
	return w, ok
}

// Questions returns the calls that wait for the user, oldest first.
func (b *Broker) Questions() (all []Question) {
	b.queue.mu.Lock()
	defer b.queue.mu.Unlock()
	for _, w := range b.queue.waiting {
		all = append(all, w.Question)
	}
	return all
}

// Answer decides a question. It fails if the call is no longer waiting.
func (b *Broker) Answer(a Answer) error {
	w, ok := b.dequeue(a.ID)
	if !ok {
		return NotWaiting(b.Sandbox, a.ID)
	}
	w.answer <- a
	return nil
}

// NotWaiting is the error for an answer that has no question.
func NotWaiting(sandbox, id string) error {
	return hint.With(fmt.Errorf("no call %s is waiting in %s", id, sandbox), "`sandbox tools log %s` shows what has become of it", sandbox)
}

func (c *call) approvalNotice() string {
	return fmt.Sprintf("waiting up to %s for the user to run, on the host:\n  sandbox tools approve -n %s %s\n", formatDuration(cmp.Or(c.grant.AskTimeout, defaultAskTimeout)), c.Sandbox, c.id)
}

// ask waits for the user, and returns nil only if they approve in time.
func (c *call) ask(ctx context.Context, secret *SecretRequest) error {
	timeout, now := cmp.Or(c.grant.AskTimeout, defaultAskTimeout), time.Now().UTC().Truncate(time.Second)
	w := waiting{Question{Summary: c.summary(), Input: c.input, Secret: secret, Asked: now, Expires: now.Add(timeout)}, make(chan Answer, 1)}
	_ = c.log(Event{Verdict: Asked}) // if the log is full, the call will not start
	c.enqueue(w)
	// Send the note in the background, so that a guest that does not read cannot delay the timeout.
	go c.Note(c.approvalNotice())

	verdict, err := Expired, fail(ExitRefused, "ask the user before you try again", "the user did not answer within %s, so nothing was done", formatDuration(timeout))
	select {
	case a := <-w.answer:
		return cmp.Or(c.decided(a), context.Cause(ctx))
	case <-time.After(timeout):
	case <-ctx.Done():
		verdict, err = Withdrawn, fail(ExitRefused, "repeat the call if it is still wanted", "nothing was done: %v", context.Cause(ctx))
	}
	if _, ok := c.dequeue(c.id); !ok && verdict == Expired {
		return c.decided(<-w.answer)
	}
	_ = c.log(Event{Verdict: verdict})
	return err
}

func (c *call) decided(a Answer) error {
	if a.Approve {
		_ = c.log(Event{Verdict: Approved})
		return nil
	}
	_ = c.log(Event{Verdict: Rejected, Reason: a.Reason})
	if a.Reason != "" {
		a.Reason = ": " + a.Reason
	}
	return fail(ExitRefused, "do not repeat it unless they say so", "the user rejected the call%s", a.Reason)
}
