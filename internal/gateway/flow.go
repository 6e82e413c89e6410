package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/splice"
)

// Verdict is what became of a connection.
type Verdict string

// The verdicts.
const (
	Allowed Verdict = "allowed"
	Denied  Verdict = "denied"
	Failed  Verdict = "failed" // it was allowed, but the server could not be reached
)

// Entry is the record of one connection. Scripts depend on its JSON.
type Entry struct {
	Time     time.Time `json:"time"`
	Protocol string    `json:"protocol"`
	Host     string    `json:"host"`
	Port     uint16    `json:"port"`
	Verdict  Verdict   `json:"verdict"`
	Reason   string    `json:"reason,omitempty"`
	// Cure is the command that would allow what was denied.
	Cure     string `json:"cure,omitempty"`
	Sent     int64  `json:"sent_bytes"`
	Received int64  `json:"received_bytes"`
	Duration int64  `json:"duration_ms"`
	// Secrets names the secrets that were put into the connection's requests.
	Secrets []string `json:"secrets,omitempty"`
	// Lease names the browser that made the connection, if the sandbox itself did not.
	Lease string `json:"lease,omitempty"`
}

// Target returns the entry's HOST:PORT.
func (e Entry) Target() string { return policy.Target{Name: e.Host, Port: e.Port}.String() }

// flow is one connection of the guest's.
type flow struct {
	*Gateway
	ctx            context.Context
	cut            context.CancelCauseFunc
	protocol       string
	target         policy.Target
	began          time.Time
	sent, received atomic.Int64

	state   sync.Mutex
	dialled netip.Addr // invalid through a proxy
	secrets []string
	refused bool // and logged as that
}

// begin returns a flow that must be ended, and whether it may go on.
func (g *Gateway) begin(ctx context.Context, protocol string, to netip.AddrPort) (*flow, error) {
	f := &flow{Gateway: g, protocol: protocol, target: g.names.target(to), began: time.Now()}
	f.ctx, f.cut = context.WithCancelCause(ctx)
	g.Busy(1)
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.flows) >= MaxConnections {
		return f, errTooMany
	}
	if g.flows == nil {
		g.flows = map[*flow]struct{}{}
	}
	g.flows[f] = struct{}{}
	return f, f.judge(g.access.Load().Policy)
}

var errTooMany = policy.Denial{Reason: fmt.Sprintf("the sandbox has %d connections, which is the limit", MaxConnections)}

func (f *flow) judge(p policy.Policy) error {
	judge := p.Judge
	if f.protocol == "udp" {
		judge = p.JudgeUDP
	}
	f.state.Lock()
	defer f.state.Unlock()
	switch err := judge(f.target); {
	case f.refused:
		return nil // it is being told so
	case standIns.Contains(f.target.Addr):
		return policy.Denial{Reason: "no name has this address any more"}
	case err == nil && f.dialled.IsValid():
		return p.Admit(f.target, f.dialled, nil)
	default:
		return err
	}
}

// refuse logs why the flow was refused, before the guest can learn of it.
func (f *flow) refuse(err error) Entry {
	f.markRefused()
	return f.record(err)
}

func (f *flow) markRefused() {
	f.state.Lock()
	defer f.state.Unlock()
	f.refused = true
}

func (f *flow) end() {
	f.mu.Lock()
	delete(f.flows, f)
	f.mu.Unlock()
	f.state.Lock()
	refused := f.refused
	f.state.Unlock()
	if denial, cut := errors.AsType[policy.Denial](context.Cause(f.ctx)); cut && !refused {
		f.record(denial)
	} else if !refused {
		f.record(nil)
	}
	f.cut(nil)
	f.Busy(-1)
}

func (f *flow) record(err error) Entry {
	f.state.Lock()
	e := Entry{
		Time: f.began.UTC(), Protocol: f.protocol, Host: f.target.Host(), Port: f.target.Port, Verdict: Allowed, Lease: f.Lease,
		Sent: f.sent.Load(), Received: f.received.Load(), Duration: time.Since(f.began).Milliseconds(), Secrets: slices.Clone(f.secrets),
	}
	f.state.Unlock()
	if err != nil {
		e.Verdict, e.Reason = Failed, fmt.Sprintf("%.500s", err)
	}
	if denial, ok := errors.AsType[policy.Denial](err); ok {
		const kept = 256
		if e.Verdict = Denied; denial.Mode != "" || denial.Allow != "" {
			e.Cure = f.Cure(denial)
		}
		latest := e
		latest.Time = time.Now()
		f.mu.Lock()
		f.denials = append(f.denials[max(0, len(f.denials)-kept):], latest)
		f.mu.Unlock()
	}
	line, _ := json.Marshal(e)
	_, _ = f.Log.Write(append(line, '\n')) // a full disk does not stop the network
	return e
}

// Denials returns the latest denial of each target since a time.
func (g *Gateway) Denials(since time.Time) (entries []Entry) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, e := range g.denials {
		same := func(seen Entry) bool {
			return seen.Host == e.Host && seen.Port == e.Port && seen.Protocol == e.Protocol
		}
		if !e.Time.Before(since) && !slices.ContainsFunc(entries, same) {
			entries = append(entries, e)
		}
	}
	return entries
}

// metered is the guest's end of a flow.
type metered struct {
	splice.Conn
	flow *flow
}

func (c metered) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.flow.sent.Add(int64(n))
	return n, err
}

func (c metered) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.flow.received.Add(int64(n))
	return n, err
}
