package tools

import (
	"context"
	"time"

	"github.com/sandbox/sandbox/internal/gateway"
)

// hostTimeout is just short of the 127 s after which a guest's kernel gives a connection up.
const hostTimeout = 2 * time.Minute

// AskHost is a gateway.Asker. Its question waits among those of the tools, and is logged with them.
func (b *Broker) AskHost(ctx context.Context, rule string, isAllowed func() bool) gateway.Answer {
	now := time.Now().UTC().Truncate(time.Second)
	summary := Summary{ID: newID(), Tool: "net", Action: "connect", Args: encode([]string{rule})}
	w := waiting{Question{Summary: summary, Host: rule, Asked: now, Expires: now.Add(hostTimeout)}, make(chan Answer, 1)}
	_ = b.write(Event{Verdict: Asked, Summary: summary}) // the network's own log has the outcome too
	b.enqueue(w)

	outcome, answer := Event{Verdict: Withdrawn, Summary: summary}, gateway.Settled
	select {
	case a := <-w.answer:
		if !a.Approve {
			outcome.Verdict, outcome.Reason, answer = Rejected, a.Reason, gateway.Refused
		}
	case <-time.After(hostTimeout):
		outcome.Verdict, answer = Expired, gateway.Unanswered
	case <-ctx.Done():
	}
	if b.dequeue(summary.ID); answer == gateway.Settled && isAllowed() {
		outcome.Verdict = Approved
	}
	outcome.Args = nil
	_ = b.write(outcome)
	return answer
}
