package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/wire"
)

// ErrNoJobs reports a sandbox that is stopped. Its process table went with its RAM.
var ErrNoJobs = errcode.NotFound.New("is stopped, and so has no jobs")

// ParseJob reads the ID of a job.
func ParseJob(text string) (wire.ProcessID, error) {
	id, err := strconv.ParseInt(text, 10, 32)
	if err != nil || id < 1 {
		return 0, hint.With(usagef("%q is not the number of a job", text), "`sandbox ps` lists them, and -n names a sandbox")
	}
	return wire.ProcessID(id), nil
}

// connectToJobs is Connect that resumes a suspended sandbox, but starts none that is stopped.
func (s *Sandbox) connectToJobs(ctx context.Context) (wire.Opener, error) {
	if err := s.CheckExists(); err != nil {
		return nil, err
	}
	if !s.dir.HasSocket() && s.probe(ctx) == control.Stopped {
		return nil, hint.With(fmt.Errorf("%s %w", s.Name(), ErrNoJobs), "`sandbox logs %s` has what those without a terminal printed", s.Name())
	}
	return s.connect(ctx)
}

// Jobs lists the guest's process table, oldest first. It resumes a suspended sandbox.
func (s *Sandbox) Jobs(ctx context.Context) ([]wire.Process, error) {
	open, err := s.connectToJobs(ctx)
	if err != nil {
		return nil, err
	}
	return wire.ListProcesses(ctx, open)
}

// FindJob returns the job with this ID. For 0 that is the only one that runs, or else the only such with a terminal.
func (s *Sandbox) FindJob(ctx context.Context, id wire.ProcessID) (wire.Process, error) {
	all, err := s.Jobs(ctx)
	if err != nil {
		return wire.Process{}, err
	}
	if at := slices.IndexFunc(all, func(p wire.Process) bool { return p.ID == id }); id != 0 && at >= 0 {
		return all[at], nil
	} else if id != 0 {
		return wire.Process{}, s.adviseOnJob(errcode.NotFound.Wrap(fmt.Errorf("the sandbox has no job %d", id)))
	}
	running := slices.DeleteFunc(all, func(p wire.Process) bool { return !p.Detached || p.ExitStatus != nil })
	onTerminal := slices.DeleteFunc(slices.Clone(running), func(p wire.Process) bool { return !p.Terminal })
	switch {
	case len(running) == 0:
		return wire.Process{}, hint.With(errcode.NotFound.New("no job is running in "+s.Name()), "`sandbox exec -d -t -- COMMAND` starts one, and `sandbox shell` opens a shell")
	case len(running) == 1:
		return running[0], nil
	case len(onTerminal) == 1:
		return onTerminal[0], nil
	}
	return wire.Process{}, hint.With(usagef("%d jobs are running in %s", len(running), s.Name()), "name one of those in `sandbox ps %s`", s.Name())
}

// Attach returns a process of the guest's table. Its Run follows it, as wire.Follow does.
func (s *Sandbox) Attach(ctx context.Context, req wire.AttachRequest) (*Process, error) {
	open, err := s.connectToJobs(ctx)
	return &Process{Guest: open, sandbox: s, follow: req, warned: time.Now()}, err
}

// Wait returns a job's end. If the sandbox is suspended meanwhile, it leaves it so, and waits on.
func (s *Sandbox) Wait(ctx context.Context, id wire.ProcessID) (wire.Exit, error) {
	for {
		p, err := s.Attach(ctx, wire.AttachRequest{ID: id, Want: wire.WantExit})
		if err != nil {
			return wire.Exit{}, err
		}
		exit, err := p.Run(ctx, wire.Streams{Stdout: io.Discard, Stderr: io.Discard})
		if errcode.Of(err) != errcode.Lost || !s.awaitResume(ctx) {
			return exit, cmp.Or(context.Cause(ctx), err)
		}
	}
}

// awaitResume reports whether the sandbox was suspended, and now runs again.
func (s *Sandbox) awaitResume(ctx context.Context) (wasSuspended bool) {
	for {
		// Whatever has cut the connection holds the lock until it is done.
		lock, err := s.lockExisting(ctx)
		if err != nil {
			return false
		}
		now := s.probe(ctx)
		if lock.Release(); now != control.Suspended {
			return wasSuspended && now == control.Running
		}
		if !wasSuspended {
			s.m.Report.Notef("%s is suspended. The wait goes on after `sandbox up %[1]s`.", s.Name())
		}
		wasSuspended = true
		select {
		case <-ctx.Done():
			return false
		case <-time.After(time.Second):
		}
	}
}

// Kill sends a signal to a job, unless that has ended. After SIGKILL it returns once nothing of the job is left.
func (s *Sandbox) Kill(ctx context.Context, id wire.ProcessID, sig syscall.Signal) error {
	open, err := s.connectToJobs(ctx)
	if err == nil {
		_, err = wire.Kill.Call(ctx, open, wire.KillRequest{ID: id, Signal: sig})
	}
	return s.adviseOnJob(err)
}

// adviseOnJob adds the next step to the error of a call about a job.
func (s *Sandbox) adviseOnJob(err error) error {
	switch {
	case err == nil || hint.Of(err) != "":
	case errcode.Of(err) == errcode.NotFound:
		return hint.With(err, "`sandbox ps %s` lists them", s.Name())
	case errcode.Of(err) == errcode.Lost:
		return hint.With(err, "if %s was only suspended, the job is still there: repeat the command", s.Name())
	}
	return err
}
