package guest

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/wire"
)

// The bounds of the process table, which lives in init's own RAM.
const (
	// An attached command's caller has had all of its output, so less is kept.
	keptDetachedOutput, keptAttachedOutput = 256 << 10, 16 << 10
	// keptEnded counts the detached and the attached commands apart, so that a
	// stream of quick commands does not push out the status of a detached one.
	keptEnded = 32
	// maxListed and maxCommandText keep a listing within one frame.
	maxListed, maxCommandText = 200, 160
)

// job is a process's entry in the table.
type job struct {
	wire.Process // without its end
	output       output
	screen       *screen // nil unless it is detached and has a terminal
	agentOf      string
	signals      chan syscall.Signal
	// done is closed once exit is set and the output is complete.
	done  chan struct{}
	exit  wire.Exit
	ended time.Time
}

// describe returns the job as it is listed.
func (j *job) describe() wire.Process {
	p := j.Process
	if j.hasEnded() {
		p.ExitStatus, p.Ended = &j.exit.Status, j.ended
	}
	return p
}

// keep adds to the job's output.
func (j *job) keep(data []byte) {
	if j.screen != nil {
		_, _ = j.screen.Write(data)
	} else {
		_, _ = j.output.Write(data)
	}
}

func (j *job) hasEnded() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

// signal does nothing once the job has ended.
func (j *job) signal(sig syscall.Signal) {
	select {
	case j.signals <- sig:
	case <-j.done:
	}
}

// processTable has every command that runs, and the latest that have ended.
type processTable struct {
	mu     sync.Mutex
	lastID wire.ProcessID
	jobs   []*job // by ID
	// These are in the order in which the jobs ended.
	endedAttached, endedDetached []*job
}

func (t *processTable) add(p *process) *job {
	cmd := p.command
	j := &job{agentOf: cmd.AgentOf, output: output{limit: keptAttachedOutput}, signals: make(chan syscall.Signal), done: make(chan struct{})}
	if cmd.Detach {
		j.output.limit = keptDetachedOutput
	}
	if cmd.Detach && cmd.Terminal != nil {
		j.screen = newScreen(p, j)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastID++
	j.Process = wire.Process{ID: t.lastID, Command: fmt.Sprintf("%.*s", maxCommandText, strings.Join(cmd.Args, " ")), Started: time.Now(), Detached: cmd.Detach, Terminal: cmd.Terminal != nil}
	t.jobs = append(t.jobs, j)
	return j
}

// finish records how j has ended, and forgets the oldest job of its kind if there are too many.
func (t *processTable) finish(j *job, exit wire.Exit) {
	t.mu.Lock()
	defer t.mu.Unlock()
	j.exit, j.exit.ID, j.ended = exit, j.ID, time.Now()
	if exit.TimedOut {
		j.exit.Status = wire.ExitTimeout
	}
	close(j.done)
	ended := &t.endedAttached
	if j.Detached {
		ended = &t.endedDetached
	}
	if *ended = append(*ended, j); len(*ended) > keptEnded {
		t.jobs = slices.DeleteFunc(t.jobs, func(other *job) bool { return other == (*ended)[0] })
		*ended = slices.Delete(*ended, 0, 1)
	}
}

func (t *processTable) find(id wire.ProcessID) (*job, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if at := slices.IndexFunc(t.jobs, func(j *job) bool { return j.ID == id }); at >= 0 {
		return t.jobs[at], nil
	}
	return nil, errcode.NotFound.Wrap(fmt.Errorf("the sandbox has no job %d", id))
}

func (t *processTable) list(*wire.Stream, wire.None) (all []wire.Process, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, j := range t.jobs[max(0, len(t.jobs)-maxListed):] {
		all = append(all, j.describe())
	}
	return all, nil
}

// kill answers wire.Kill.
func (t *processTable) kill(_ *wire.Stream, req wire.KillRequest) (wire.None, error) {
	j, err := t.find(req.ID)
	if err != nil {
		return wire.None{}, err
	}
	if j.signal(req.Signal); req.Signal == syscall.SIGKILL {
		<-j.done
	}
	return wire.None{}, nil
}
