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
	wire.Process // without its ExitStatus
	output       output
	signals      chan syscall.Signal
	// done is closed once exit is set and the output is complete.
	done chan struct{}
	exit wire.Exit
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

func (t *processTable) add(cmd wire.Command) *job {
	j := &job{output: output{limit: keptAttachedOutput}, signals: make(chan syscall.Signal), done: make(chan struct{})}
	if cmd.Detach {
		j.output.limit = keptDetachedOutput
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastID++
	j.Process = wire.Process{ID: t.lastID, Command: fmt.Sprintf("%.*s", maxCommandText, strings.Join(cmd.Args, " ")), Started: time.Now(), Detached: cmd.Detach}
	t.jobs = append(t.jobs, j)
	return j
}

// finish records how j has ended, and forgets the oldest job of its kind if there are too many.
func (t *processTable) finish(j *job, exit wire.Exit) {
	t.mu.Lock()
	defer t.mu.Unlock()
	j.exit, j.exit.ID = exit, j.ID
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
	return nil, errcode.NotFound.Wrap(fmt.Errorf("the sandbox has no process %d", id))
}

func (t *processTable) list(*wire.Stream, wire.None) (all []wire.Process, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, j := range t.jobs[max(0, len(t.jobs)-maxListed):] {
		if all = append(all, j.Process); j.hasEnded() {
			all[len(all)-1].ExitStatus = &j.exit.Status
		}
	}
	return all, nil
}

// attach answers wire.Attach.
func (t *processTable) attach(s *wire.Stream, id wire.ProcessID) (wire.Exit, error) {
	j, err := t.find(id)
	if err != nil {
		return wire.Exit{}, err
	}
	hungUp := make(chan struct{})
	go func() {
		defer close(hungUp)
		readCaller(s, j, nil)
	}()
	var offset, skipped int64
	for w := s.Writer(); ; {
		hasEnded := j.hasEnded() // before the output is read, so that none comes later
		data, end, grown := j.output.since(offset)
		skipped, offset = skipped+end-offset-int64(len(data)), end
		if _, err := w.Write(data); err != nil {
			return wire.Exit{}, err
		}
		if hasEnded {
			exit := j.exit
			exit.Skipped = skipped
			return exit, nil
		}
		select {
		case <-grown:
		case <-j.done:
		case <-hungUp:
			return wire.Exit{}, wire.ErrLost
		}
	}
}
