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
	// hasHeard, which belongs to follow, says that the guest has reported to this supervisor.
	hasHeard bool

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
	finishingJob, endFinishing := 0, func() {}
	defer func() { endFinishing() }()
	for known := (wire.AgentReport{ID: -1}); ctx.Err() == nil; {
		report, err := wire.AwaitAgent.Call(ctx, w.s.machine.Open, known)
		if err != nil {
			pause(ctx, retryPause)
			continue
		}
		report.Started, report.Ended = wire.GuestTime(report.Started), wire.GuestTime(report.Ended)
		now := w.update(ctx, func(old state.Agent) state.Agent { return w.withReport(old, report) })
		if known, w.hasHeard = report, true; now.State != state.Checking || now.Job != finishingJob {
			endFinishing()
			finishingJob = 0
		}
		if now.State == state.Checking && finishingJob == 0 {
			finishingJob, endFinishing = now.Job, w.startFinishing(ctx, now)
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
	// Only a restored snapshot, and so a new supervisor, sees a job run again.
	if isSameJob && old.ExitStatus != nil && (w.hasHeard || report.ExitStatus != nil) {
		return old
	}
	now := state.Agent{
		State: state.Working, Job: int(report.ID), Started: report.Started, Ended: report.Ended, ExitStatus: report.ExitStatus,
		Text: fmt.Sprintf("%.200s", ui.Clean(report.Text)),
	}
	if !isSameJob {
		w.since = time.Now().Add(-reportPause)
	}
	// A guest that makes jobs up must not have its work written into the user's repository again and again.
	if r.Try != nil && (isSameJob && old.Try != nil || !isSameJob && w.s.dir.TakeAgentMark()) {
		now.Try = &state.TryResult{}
	}
	switch {
	case report.ExitStatus != nil && now.Try != nil:
		now.State = state.Checking
	case report.ExitStatus != nil:
		now.State = state.Done
	case report.IsQuiet:
		now.State = state.AwaitingInput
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

// startFinishing takes a try from Checking to Done. end stops that, and returns once it has.
func (w *agentWatch) startFinishing(ctx context.Context, try state.Agent) (end func()) {
	s, result := w.s, *try.Try
	ctx, cancel := context.WithCancel(ctx)
	save := func(now state.AgentState, next state.TryResult) {
		result = next
		w.update(ctx, func(a state.Agent) state.Agent {
			if a.Job == try.Job {
				a.State, a.Try = now, &next
			}
			return a
		})
	}
	var finishing sync.WaitGroup
	finishing.Go(func() {
		s.activity.add(1)
		defer s.activity.add(-1)
		for ctx.Err() == nil && s.actions.FinishTry(ctx, s.host, s.dir, s.machine.Open, result, func(next state.TryResult) { save(state.Checking, next) }) != nil {
			pause(ctx, retryPause)
		}
		save(state.Done, result)
	})
	return func() {
		cancel()
		finishing.Wait()
	}
}
