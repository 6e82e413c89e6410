package guest

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	// quietAfter is how long a harness must draw nothing to count as waiting. One that works turns a spinner.
	quietAfter = 5 * time.Second
	// quietPoll is how often that is looked at. A harness that has used half of it is busy, as one that is starting.
	quietPoll = time.Second
	// clockTick is the unit of the times in /proc.
	clockTick    = 10 * time.Millisecond
	maxAgentText = 200
)

// agentJob is the latest job of the sandbox's coding agent. Only one runs at a time.
type agentJob struct {
	mu  sync.Mutex
	job *job
	// replaced is closed when there is a new job. It is nil while nobody waits for one.
	replaced chan struct{}
}

// start makes the job that start returns the agent's, unless that is still running. The job may be nil.
func (a *agentJob) start(start func() *job) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.job != nil && !a.job.hasEnded() {
		return errcode.Exists.Wrap(fmt.Errorf("the agent is already running, as job %d", a.job.ID))
	}
	if j := start(); j != nil {
		if a.job = j; a.replaced != nil {
			close(a.replaced)
			a.replaced = nil
		}
	}
	return nil
}

func (a *agentJob) current() (_ *job, replaced <-chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.replaced == nil {
		a.replaced = make(chan struct{})
	}
	return a.job, a.replaced
}

// await answers wire.AwaitAgent.
func (a *agentJob) await(s *wire.Stream, known wire.AgentReport) (wire.AgentReport, error) {
	hungUp := make(chan struct{})
	go func() {
		_, _, _ = s.Receive()
		close(hungUp)
	}()
	for isIdle := known.IsQuiet; ; {
		j, replaced := a.current()
		report := reportOn(j, isIdle)
		if !report.IsSameState(known) {
			return report, nil
		}
		var ended <-chan struct{}
		var poll <-chan time.Time
		var used time.Duration
		if j != nil && report.ExitStatus == nil {
			if ended = j.done; j.screen != nil {
				poll, used = time.After(quietPoll), timeUsedBy(j.screen.process.pid)
			}
		}
		select {
		case <-poll:
			isIdle = known.IsQuiet || timeUsedBy(j.screen.process.pid)-used < quietPoll/2
		case <-ended:
		case <-replaced:
		case <-hungUp:
			return report, wire.ErrLost
		}
	}
}

func reportOn(j *job, isIdle bool) wire.AgentReport {
	if j == nil {
		return wire.AgentReport{}
	}
	p := j.describe()
	report := wire.AgentReport{ID: p.ID, AgentOf: j.agentOf, Started: p.Started, ExitStatus: p.ExitStatus, Ended: p.Ended}
	if j.screen != nil {
		title, silence := j.screen.lastWords()
		report.Text, report.IsQuiet = title, isIdle && silence > quietAfter && p.ExitStatus == nil
	} else if p.ExitStatus != nil {
		output, _, _ := j.output.since(0)
		output = bytes.TrimSpace(output)
		report.Text = string(output[bytes.LastIndexByte(output, '\n')+1:])
	}
	report.Text = fmt.Sprintf("%.*s", maxAgentText, report.Text)
	return report
}

// timeUsedBy returns the CPU time of a process. That of its children is left out, since a server that it has started may never rest.
func timeUsedBy(pid int) time.Duration {
	const userTime, systemTime = 11, 12 // counted from the field after the name
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= systemTime {
		return 0
	}
	user, _ := strconv.Atoi(fields[userTime])
	system, _ := strconv.Atoi(fields[systemTime])
	return time.Duration(user+system) * clockTick
}
