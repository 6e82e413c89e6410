package gateway_test

import (
	"context"
	"fmt"
	"io"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/gateway"
)

// asking starts a lab whose user hears each question on asked, and answers it on answers.
func asking(t *testing.T, rules string) (l *lab, asked chan string, answers chan gateway.Answer) {
	l, asked, answers = newLab(t), make(chan string, 100), make(chan gateway.Answer)
	l.web(anyName, hello)
	l.tcp(public+":7", echo)
	l.start(rules)
	l.Gateway.Ask = func(ctx context.Context, rule string, _ func() bool) gateway.Answer {
		asked <- rule
		select {
		case answer := <-answers:
			return answer
		case <-ctx.Done():
			return gateway.Settled
		}
	}
	return l, asked, answers
}

func TestAHeldConnectionGoesThroughOnceItIsAllowed(t *testing.T) {
	l, asked, _ := asking(t, "ask")
	go func() {
		if rule := <-asked; len(l.world.Asked()) == 0 { // or the name would have left before the answer
			l.Gateway.Grant(access("ask " + rule))
		} else {
			l.Gateway.Grant(access("none"))
		}
	}()
	conn, back := l.dial("a.test:7"), make([]byte, 2)
	expect.Must(io.WriteString(conn, "hi"))
	expect.Must(io.ReadFull(conn, back))
	expect.Equal(t, string(back), "hi")
	expect.Equal(t, l.Gateway.Policy().Rules[0].Host.String(), "a.test:7")
}

func TestNoAndSilenceAreNotAskedAgain(t *testing.T) {
	l, asked, answers := asking(t, "ask !api.test")
	for _, tt := range []struct {
		host, reason string
		answer       gateway.Answer
	}{{"a.test", "the user has refused it", gateway.Refused}, {"b.test", "did not answer in time", gateway.Unanswered}} {
		go func() { answers <- tt.answer }()
		expect.Contains(t, l.get("http://"+tt.host), tt.reason)
		expect.Equal(t, <-asked, tt.host)
		expect.Contains(t, l.get("https://"+tt.host), tt.reason)
	}
	expect.Contains(t, l.get("http://api.test"), "a rule denies it")
	expect.Contains(t, l.get("http://169.254.169.254"), "always closed")
	expect.Equal(t, len(asked), 0)
	expect.Equal(t, len(l.world.Asked()), 0)
}

func TestAGuestCannotFloodTheUser(t *testing.T) {
	l, asked, _ := asking(t, "ask a.test")
	for i := range 8 {
		go l.Dial(t.Context(), "tcp", fmt.Sprintf("host%d.test:80", i)) //nolint:errcheck // it is held to the end
		<-asked
	}
	expect.Contains(t, l.get("http://b.test"), "too much waits")
	expect.Equal(t, len(asked), 0)
	expect.Contains(t, l.get("http://a.test"), "hello a.test")
}
