package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/boot"
	"github.com/sandbox/sandbox/internal/control"
	"github.com/sandbox/sandbox/internal/gateway"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/timezone"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/workspace"
)

// The exit statuses that stand for what a command could not report itself, as in a shell.
const (
	ExitTimeout = wire.ExitTimeout
	ExitSignal  = 128 // plus the signal's number
)

const (
	// timeoutGrace is how long a guest may take to enforce a command's timeout.
	timeoutGrace = 10 * time.Second
	// leastCopyTime is what the files get to travel, before and after a command with a timeout.
	leastCopyTime = 10 * time.Minute
)

// Connect returns the way to the sandbox's guest, and brings the sandbox up if need be.
func (s *Sandbox) Connect(ctx context.Context) (wire.Opener, error) {
	open, err := s.connect(ctx)
	if err == nil && s.awaitsFirstCopy() {
		return s.Enter(ctx)
	}
	return open, err
}

// WarmUpE2B has the guest do all that the first command of E2B's SDKs would wait for.
func (s *Sandbox) WarmUpE2B(ctx context.Context) error {
	guest, err := s.Connect(ctx)
	if err != nil {
		return err
	}
	return boot.WarmUpE2B(ctx, guest)
}

// awaitsFirstCopy reports whether the project is still to be laid over an install. That would replace what a caller writes first.
func (s *Sandbox) awaitsFirstCopy() bool {
	return s.dir.Live().Installed() != "" && s.workspaceStatus() == nil
}

func (s *Sandbox) connect(ctx context.Context) (wire.Opener, error) {
	first := make(chan net.Conn, 1)
	if conn, err := s.dial(ctx); err == nil {
		// It serves the first call, which an idle sandbox that has begun to suspend then waits for.
		first <- conn
		time.AfterFunc(time.Second, func() {
			select {
			case unused := <-first:
				_ = unused.Close()
			default:
			}
		})
	} else if _, err := s.bringUp(ctx, UpOptions{asIs: true}); err != nil {
		return nil, err
	}
	client := s.client()
	return func(ctx context.Context) (net.Conn, error) {
		select {
		case conn := <-first:
			return conn, nil
		default:
		}
		conn, err := client.Dial(ctx)
		if err != nil {
			return nil, cmp.Or(context.Cause(ctx), wire.ErrLost)
		}
		return conn, nil
	}, nil
}

// Enter is Connect for a session that must see the project as it is now. If files
// cannot be sent, it warns and goes on, since the session may be how that is put right.
func (s *Sandbox) Enter(ctx context.Context) (wire.Opener, error) {
	open, _, err := s.enter(ctx, CommandOptions{AllowStale: true}, 0)
	return open, err
}

// enter connects and sends the project. Settings that are not trusted always fail it.
func (s *Sandbox) enter(ctx context.Context, opts CommandOptions, timeout time.Duration) (wire.Opener, *workspace.Workspace, error) {
	open, err := s.connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	if opts.isSent {
		_, w, err := s.workspaceToSync()
		return open, w, err
	}
	ctx, cancel := boundCopy(ctx, timeout)
	defer cancel()
	w, err := s.syncWorkspace(ctx)
	if err == nil {
		s.startIfDue(ctx)
	}
	if err != nil && opts.AllowStale && w != nil && ctx.Err() == nil {
		s.warnf("%s is out of date: %v", wire.Workspace, err)
		if err = nil; s.awaitsFirstCopy() {
			err = s.dir.Live().MarkInstalled("") // so that copy will be an ordinary one, and `up` installs again
		}
	}
	return open, w, err
}

// boundCopy keeps a guest that hangs before or after a command from outlasting its timeout for good.
func boundCopy(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return ctx, func() {}
	}
	limit := max(timeout, leastCopyTime)
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("the files were not copied within %v", limit))
}

// CommandOptions says how to prepare a command.
type CommandOptions struct {
	// InWorkDir starts it in the guest's counterpart of the caller's working directory.
	InWorkDir bool
	// AllowStale runs it even if the project could not be sent, as Enter does.
	AllowStale bool
	// isSent says that Up has just sent the project, and has given the warnings of that.
	isSent bool
}

// Process is a command that is ready to run in a guest, or an entry of its process table.
type Process struct {
	// Command may be changed until Run.
	Command wire.Command
	// Guest is the way to the guest that it runs in.
	Guest wire.Opener

	sandbox   *Sandbox
	workspace *workspace.Workspace // nil without a project
	follow    wire.AttachRequest   // zero unless it is an entry to follow
	// warned is the time up to which Warnings has reported.
	warned time.Time
}

// Command brings the sandbox up if need be, sends it the project, and returns a process that has not started.
func (s *Sandbox) Command(ctx context.Context, cmd wire.Command, opts CommandOptions) (*Process, error) {
	cmd.LocalTime = timezone.Of(s.m.Env)
	p := &Process{Command: cmd, sandbox: s}
	err := s.client().TimeOutIfFrozen(ctx, cmd.Timeout, func(ctx context.Context) (err error) {
		p.Guest, p.workspace, err = s.enter(ctx, opts, cmd.Timeout)
		return err
	})
	if err != nil {
		return nil, err
	}
	s.warnOfStaleInstall()
	if p.warned = time.Now(); !opts.InWorkDir || cmd.AsImage || p.workspace == nil {
		return p, nil
	}
	here, inside := p.workspace.GuestPath(s.m.Env.WorkDir)
	switch dir := string(cmd.Dir); {
	case !inside || path.IsAbs(dir) || strings.HasPrefix(dir, "~"):
	case dir == "":
		// An empty or ignored folder was not sent.
		p.Command.Dir, p.Command.MakeDir = wire.String(here), here != wire.Workspace
	default:
		p.Command.Dir = wire.String(path.Join(here, dir))
	}
	return p, nil
}

// process returns one for a sandbox that runs, without sending the project.
func (s *Sandbox) process(cmd wire.Command) *Process {
	return &Process{Command: cmd, Guest: s.dial, sandbox: s, warned: time.Now()}
}

// Processes lists the guest's process table. It never starts the sandbox.
func (s *Sandbox) Processes(ctx context.Context) ([]wire.Process, error) {
	ctx, cancel := context.WithTimeout(ctx, control.ProbeTimeout)
	defer cancel()
	return wire.ListProcesses(ctx, s.dial)
}

// Run returns when the process has ended, with the status that a shell would give.
// If ctx ends first, the guest kills a command that is not detached.
func (p *Process) Run(ctx context.Context, streams wire.Streams) (exit wire.Exit, _ error) {
	timeout := p.Command.Timeout
	if timeout > 0 {
		// The guest enforces the timeout, but cannot be relied on to.
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, timeout+timeoutGrace)
		defer cancel()
	}
	err := p.sandbox.client().TimeOutIfFrozen(ctx, timeout, func(ctx context.Context) (err error) {
		if p.follow.ID != 0 {
			exit, err = wire.Follow(ctx, p.Guest, p.follow, streams)
			err = p.sandbox.adviseOnJob(err)
		} else {
			exit, err = wire.Run(ctx, p.Guest, p.Command, streams)
		}
		return err
	})
	switch {
	case exit.TimedOut || timeout > 0 && errors.Is(err, context.DeadlineExceeded):
		return wire.Exit{ID: exit.ID, Status: ExitTimeout, TimedOut: true}, nil
	case errors.Is(err, syscall.EPIPE): // the caller has stopped reading
		return wire.Exit{Status: ExitSignal + uint8(syscall.SIGPIPE)}, nil
	}
	return exit, err
}

// Warnings says what may have made the process fail since the last call, since few
// programs show why a connection was refused or a write went wrong.
func (p *Process) Warnings(ctx context.Context, exit wire.Exit) (warnings []string) {
	const most = 5
	since := p.warned
	p.warned = time.Now()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), control.ProbeTimeout)
	defer cancel()
	denials, _ := control.Denials.Call(ctx, p.Guest, since.UTC()) // they are in `net log` too
	for _, e := range denials[:min(len(denials), most)] {
		warning := fmt.Sprintf("denied %s: %s", e.Target(), e.Reason)
		if e.Verdict == gateway.Allowed {
			warning = e.Target() + ": " + e.Reason
		}
		if e.Cure != "" {
			warning += "; to allow it: " + e.Cure
		}
		warnings = append(warnings, warning)
	}
	if len(denials) > most {
		warnings = append(warnings, fmt.Sprintf("denied %d more; `sandbox net log` lists them", len(denials)-most))
	}
	if exit.Status != 0 && p.sandbox.m.Home.IsFull() {
		warnings = append(warnings, "the host's disk is full, so writes in the sandbox fail; free some space, then run `sandbox down` and `sandbox up`")
	}
	if exit.OutOfMemory {
		warnings = append(warnings, "the sandbox ran out of memory, and a process was killed; "+p.adviseMore("--ram", func(s spec.Settings) spec.Size { return s.RAM }))
	}
	if exit.DiskFull {
		warnings = append(warnings, "the sandbox's disk is full; "+p.adviseMore("--disk", func(s spec.Settings) spec.Size { return s.Disk }))
	}
	if exit.ImageUser != "" {
		warnings = append(warnings, fmt.Sprintf("the image's USER is %.64q, and this ran as %s; name that user with -u or add --as-image", exit.ImageUser, wire.User))
	}
	if exit.ImageDir != "" {
		warnings = append(warnings, fmt.Sprintf("the image's WORKDIR is %.200q, and this started elsewhere; name that directory with -w or add --as-image", exit.ImageDir))
	}
	return warnings
}

// adviseMore says how to double a size that the sandbox has too little of.
func (p *Process) adviseMore(flag string, sizeOf func(spec.Settings) spec.Size) string {
	r, err := p.sandbox.dir.Read()
	switch have := sizeOf(r.Settings.Settings); {
	case err != nil:
		return flag + " gives it more"
	case r.Throwaway:
		return fmt.Sprintf("it has %v, so try `%s %v`", have, flag, 2*have)
	default:
		return fmt.Sprintf("it has %v, so try `sandbox up %s %s %v --restart`", have, r.Name, flag, 2*have)
	}
}
