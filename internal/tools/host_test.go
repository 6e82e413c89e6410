package tools

import (
	"bytes"
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/gateway"
)

func TestAQuestionAboutAHostEndsInOneOfThreeWays(t *testing.T) {
	for verdict, want := range map[Verdict]gateway.Answer{Approved: gateway.Settled, Rejected: gateway.Refused, Expired: gateway.Unanswered} {
		synctest.Test(t, func(t *testing.T) {
			var log bytes.Buffer
			b, answered := &Broker{Log: &log}, make(chan gateway.Answer)
			ctx, settle := context.WithCancel(t.Context())
			defer settle()
			go func() { answered <- b.AskHost(ctx, "a.test", func() bool { return true }) }()
			synctest.Wait()
			q := b.Questions()[0]
			expect.Equal(t, q.String(), "a connection to a.test")
			switch verdict {
			case Approved:
				settle()
			case Rejected:
				expect.OK(t, b.Answer(Answer{ID: q.ID}))
			default:
				time.Sleep(hostTimeout)
			}
			expect.Equal(t, <-answered, want)
			expect.Equal(t, len(b.Questions()), 0)
			expect.Contains(t, log.String(), `"verdict":"`+string(verdict))
		})
	}
}
