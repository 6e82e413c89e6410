package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandbox/sandbox/internal/gateway/netstack"
	"github.com/sandbox/sandbox/internal/policy"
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
	// Unfilled names the secrets whose placeholders went to their own host as they were.
	Unfilled []string `json:"unfilled,omitempty"`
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
	widen          func(policy.Policy) policy.Policy // set if the flow follows a mirror's redirect
	began          time.Time
	sent, received atomic.Int64

	state    sync.Mutex
	dialled  netip.Addr // invalid through a proxy
	secrets  []string
	unfilled []string
	writes   bool // it may carry more than downloads
	refused  bool // and logged as that
}

// begin reports whether the flow may go on. It must be ended either way.
func (f *flow) begin(ctx context.Context) error {
	f.began = time.Now()
	f.ctx, f.cut = context.WithCancelCause(ctx)
	f.Busy(1)
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(f.flows) >= MaxConnections {
		// A connection that the guest has just closed gives up its slot within netstack.GoneWithin.
		mayFreeUp := time.Since(f.lastHalfClose) < netstack.GoneWithin && time.Since(f.began) < netstack.GoneWithin
		if f.protocol != "tcp" || !mayFreeUp {
			return errTooMany
		}
		f.mu.Unlock()
		time.Sleep(50 * time.Millisecond)
		f.mu.Lock()
	}
	if f.flows == nil {
		f.flows = map[*flow]struct{}{}
	}
	f.flows[f] = struct{}{}
	return f.judge()
}

// rules returns the policy that the flow is under.
func (f *flow) rules() policy.Policy {
	if f.widen != nil {
		return f.widen(f.Policy())
	}
	return f.Policy()
}

var errTooMany = policy.Denial{Reason: fmt.Sprintf("the sandbox has %d connections, which is the limit", MaxConnections)}

func (f *flow) judge() error {
	f.state.Lock()
	defer f.state.Unlock()
	p := f.rules()
	judge := p.Judge
	if f.protocol == "udp" {
		judge = p.JudgeUDP
	}
	switch err := judge(f.target); {
	case f.refused:
		return nil // it is being told so
	case standIns.Contains(f.target.Addr):
		return policy.Denial{Reason: "no name has this address any more"}
	case err != nil:
		return err
	}
	if f.dialled.IsValid() {
		if err := p.Admit(f.target, f.dialled, nil); err != nil {
			return err
		}
	}
	if f.writes {
		return p.JudgeWrite(f.target, f.dialled)
	}
	return nil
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

func (f *flow) entry() Entry {
	f.state.Lock()
	defer f.state.Unlock()
	return Entry{
		Time: f.began.UTC(), Protocol: f.protocol, Host: f.target.Host(), Port: f.target.Port, Verdict: Allowed, Lease: f.Lease,
		Sent: f.sent.Load(), Received: f.received.Load(), Duration: time.Since(f.began).Milliseconds(), Secrets: slices.Clone(f.secrets),
		Unfilled: slices.Clone(f.unfilled),
	}
}

func (f *flow) record(err error) Entry {
	e := f.entry()
	if err != nil {
		e.Verdict, e.Reason = Failed, fmt.Sprintf("%.500s", err)
	}
	if denial, ok := errors.AsType[policy.Denial](err); ok {
		if e.Verdict = Denied; denial.Mode != "" || denial.Allow != "" {
			e.Cure = f.Cure(denial)
		}
		f.remember(e)
	}
	line, _ := json.Marshal(e)
	_, _ = f.Log.Write(append(line, '\n')) // a full disk does not stop the network
	return e
}

// remember keeps an entry for Denials.
func (g *Gateway) remember(e Entry) {
	const kept = 256
	e.Time = time.Now()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.denials = append(g.denials[max(0, len(g.denials)-kept):], e)
}

// Denials returns a denial of each target since a time. Among them, with the verdict Allowed, is an
// entry for each placeholder that went to a target unfilled.
func (g *Gateway) Denials(since time.Time) (entries []Entry) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, e := range g.denials {
		same := func(seen Entry) bool {
			return seen.Host == e.Host && seen.Port == e.Port && seen.Protocol == e.Protocol && seen.Verdict == e.Verdict &&
				slices.Equal(seen.Unfilled, e.Unfilled)
		}
		if !e.Time.Before(since) && !slices.ContainsFunc(entries, same) {
			entries = append(entries, e)
		}
	}
	return entries
}

// StillDenied returns the targets that were denied since a time, and that a rule could allow but does not.
func (g *Gateway) StillDenied(since time.Time) (targets []string) {
	for _, e := range g.Denials(since) {
		target := policy.Target{Name: e.Host, Port: e.Port}
		if addr, err := netip.ParseAddr(e.Host); err == nil {
			target.Name, target.Addr = "", addr
		}
		if e.Verdict == Denied && e.Cure != "" && e.Protocol == "tcp" && g.Policy().Judge(target) != nil {
			targets = append(targets, e.Target())
		}
	}
	return targets
}

// metered is the guest's end of a flow.
type metered struct {
	*netstack.Conn
	flow     *flow
	finished func()
}

// meter also ends the flow once the guest has closed its socket, whether or not the server ever does.
func (f *flow) meter(conn *netstack.Conn) metered {
	return metered{conn, f, sync.OnceFunc(func() {
		f.mu.Lock()
		f.lastHalfClose = time.Now()
		f.mu.Unlock()
		go func() {
			conn.AwaitGone(f.ctx)
			f.cut(nil)
		}()
	})}
}

func (c metered) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.flow.sent.Add(int64(n)); errors.Is(err, io.EOF) {
		c.finished()
	}
	return n, err
}

func (c metered) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.flow.received.Add(int64(n))
	return n, err
}
