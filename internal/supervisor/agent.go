package supervisor

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/boot"
	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/ui"
	"github.com/sandbox/sandbox/internal/wire"
)

// These pauses bound how often a guest can have the host write a file.
const (
	reportPause = 250 * time.Millisecond
	retryPause  = 5 * time.Second
)

// FinishTry takes the steps that a try's result lacks, and hands each new result to save.
// It fails only if the guest was lost, and can then be repeated.
type FinishTry func(ctx context.Context, host boot.Host, d state.Dir, guest wire.Opener, result state.TryResult, save func(state.TryResult)) error

// CountWork sums up the unapplied work of the sandbox in d.
type CountWork func(ctx context.Context, host boot.Host, d state.Dir, guest wire.Opener) (control.WorkSummary, error)

// agentWatch is the feature that knows what the agent is doing, tells the user, and finishes a try.
type agentWatch struct {
	base
	stop    context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	agent state.Agent // without what the host knows for itself; see current
	// since is when this supervisor first heard of the job, by the host's clock.
	since time.Time
}

func (w *agentWatch) Start(_ context.Context, live control.Live, services wire.Mux) error {
	s := w.s
	var ctx context.Context
	ctx, w.stop = context.WithCancel(s.life)
	w.agent = s.dir.ReadAgent()
	control.Agent.Handle(services, func(*wire.Stream, wire.None) (state.Agent, error) { return w.current(), nil })
	control.Unapplied.Handle(services, func(*wire.Stream, wire.None) (control.WorkSummary, error) {
		ctx, cancel := context.WithTimeout(ctx, 2*control.ProbeTimeout)
		defer cancel()
		return s.actions.CountWork(ctx, s.host, s.dir, s.machine.Open)
	})
	if live.IsOffline {
		return nil
	}
	go w.notifyOfChanges(ctx, w.agent)
	if live.Record.HasHarness() {
		w.running.Go(func() { w.follow(ctx) })
	}
	return nil
}

// BeforeStop keeps an agent that the shutdown ends from counting as done.
func (w *agentWatch) BeforeStop(control.StopRequest, *control.StopReply) { w.stop() }

func (w *agentWatch) Close() []string {
	if w.stop != nil {
		w.stop()
	}
	w.running.Wait()
	return nil
}

// current returns the agent's state, with the questions and denials that it may be stuck on.
func (w *agentWatch) current() state.Agent {
	w.mu.Lock()
	a, since := w.agent, w.since
	w.mu.Unlock()
	for _, q := range w.s.approvals().Questions() {
		a.Questions = append(a.Questions, fmt.Sprintf("%.200s", q.String()))
	}
	if a.Job != 0 && !a.IsOver() {
		const most = 20
		a.Denied = w.s.gateway.StillDenied(since)
		a.Denied = slices.Clip(a.Denied[:min(len(a.Denied), most)])
	}
	if len(a.Questions) > 0 {
		a.State = state.Blocked
	}
	return a
}

// follow takes the guest's reports until ctx ends.
func (w *agentWatch) follow(ctx context.Context) {
	endFinishing := func() {}
	defer func() { endFinishing() }()
	for known := (wire.AgentReport{ID: -1}); ctx.Err() == nil; {
		report, err := wire.AwaitAgent.Call(ctx, w.s.machine.Open, known)
		if err != nil {
			pause(ctx, retryPause)
			continue
		}
		known = report
		endFinishing()
		if now := w.update(ctx, func(old state.Agent) state.Agent { return w.withReport(old, report) }); now.State == state.Checking {
			finishing, cancel := context.WithCancel(ctx)
			finished := make(chan struct{})
			endFinishing = func() { cancel(); <-finished }
			go func() {
				defer close(finished)
				w.finishTry(finishing, *now.Try)
			}()
		}
		pause(ctx, reportPause)
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// withReport returns the state that follows from old and a guest's report.
func (w *agentWatch) withReport(old state.Agent, report wire.AgentReport) state.Agent {
	r := w.s.launch.Record
	// A try has a copy of the table of the sandbox that it was forked from.
	if report.ID <= 0 || r.Try != nil && report.AgentOf != r.MachineID {
		if old.Job != 0 && !old.IsOver() {
			old.State = state.Interrupted
		}
		return old
	}
	isSameJob := old.Job == int(report.ID) && old.Started.Equal(report.Started)
	if !isSameJob {
		w.since = time.Now().Add(-reportPause)
	}
	now := state.Agent{
		State: state.Working, Job: int(report.ID), Started: report.Started.UTC(), Ended: report.Ended.UTC(), ExitStatus: report.ExitStatus,
		Text: fmt.Sprintf("%.200s", ui.Clean(report.Text)),
	}
	switch {
	case report.ExitStatus == nil && report.IsQuiet:
		now.State = state.AwaitingInput
	case report.ExitStatus == nil:
	case r.Try == nil:
		now.State = state.Done
	case isSameJob && old.Try != nil:
		return old
	default:
		now.State, now.Try = state.Checking, &state.TryResult{}
	}
	return now
}

// update changes the state and stores it, unless ctx has ended.
func (w *agentWatch) update(ctx context.Context, change func(state.Agent) state.Agent) state.Agent {
	w.mu.Lock()
	defer w.mu.Unlock()
	if ctx.Err() != nil {
		return state.Agent{}
	}
	if w.agent = change(w.agent); w.agent.Job != 0 {
		if err := w.s.dir.WriteAgent(w.agent); err != nil {
			w.s.log.Print("the agent's state was not saved: ", err)
		}
		w.s.noteAgentChange()
	}
	return w.agent
}

func (w *agentWatch) finishTry(ctx context.Context, result state.TryResult) {
	s := w.s
	s.activity.add(1)
	defer s.activity.add(-1)
	save := func(next state.TryResult) {
		result = next
		w.update(ctx, func(a state.Agent) state.Agent { a.Try = &next; return a })
	}
	for ctx.Err() == nil && s.actions.FinishTry(ctx, s.host, s.dir, s.machine.Open, result, save) != nil {
		pause(ctx, retryPause)
	}
	w.update(ctx, func(a state.Agent) state.Agent { a.State = state.Done; return a })
}
