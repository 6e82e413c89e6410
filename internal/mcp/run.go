package mcp

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sandbox/sandbox/internal/files"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/wire"
)

const (
	// In seconds, as the client gives them.
	defaultTimeout, maxWait, maxJobTimeout = 120, 600, 7 * 24 * 60 * 60
	// maxCommand leaves room below what Linux takes as one argument.
	maxCommand = 120_000
	// grace is how long a guest may take to act on a signal.
	grace = 5 * time.Second
)

type runInput struct {
	Command    string `json:"command" jsonschema:"A bash command line or script."`
	Cwd        string `json:"cwd,omitempty" jsonschema:"The directory to start in. Default: /workspace."`
	Stdin      string `json:"stdin,omitempty" jsonschema:"Text for its standard input. Default: none."`
	Timeout    int    `json:"timeout_seconds,omitempty" jsonschema:"Kill it, and all that it started, after this long. Default 120, at most 600; in the background, no limit by default."`
	Background bool   `json:"background,omitempty" jsonschema:"Return a job number at once, for job_output and job_stop. For servers, watchers and long builds."`
}

func (s *server) offerCommands() {
	offer(s, tool{name: "run", title: "Run a command", effect: anything, about: `Run a shell command in the sandbox, and return its output (stdout and stderr together) and its exit status.

Each call is a new shell without a terminal, so "cd" and variables do not carry over, and nothing can answer a prompt. Output over 30,000 bytes loses its middle, and is saved to a file that the reply names. For anything that may take over a minute, or that never ends, set background instead of using "&".`}, s.run)
	offer(s, tool{name: "job_output", title: "Read a background job", effect: reads, about: `Return what a background job has printed since it was last read, and whether it has ended. It can first wait for the job to end, or to print some text. Without a job, list them all.`}, s.jobOutput)
	offer(s, tool{name: "job_stop", title: "Stop a background job", effect: replaces, about: `End a background job and all that it started (SIGTERM, then SIGKILL within 5 seconds), and return its last output.`}, s.jobStop)
}

func (in runInput) check() error {
	switch {
	case strings.TrimSpace(in.Command) == "":
		return errors.New("the command is empty")
	case strings.Contains(in.Command+in.Cwd, "\x00"):
		return errors.New("a command or a directory cannot hold a NUL")
	case len(in.Command) > maxCommand:
		return hint.With(fmt.Errorf("the command is over the limit of %d bytes", maxCommand), "give the bulk of it as stdin, or save it with write_file")
	case in.Timeout < 0 || in.Timeout > maxJobTimeout:
		return fmt.Errorf("timeout_seconds cannot be %d", in.Timeout)
	case in.Timeout > maxWait && !in.Background:
		return hint.With(fmt.Errorf("timeout_seconds is at most %d", maxWait), "set background for a longer command")
	}
	return nil
}

func (s *server) run(ctx context.Context, in runInput) (reply, error) {
	if err := in.check(); err != nil {
		return reply{}, err
	}
	if _, err := s.connect(ctx); err != nil {
		return reply{}, err
	}
	if !in.Background {
		in.Timeout = cmp.Or(in.Timeout, defaultTimeout)
	}
	// As for a shell, a command is how the agent frees a full disk.
	command := wire.Command{Dir: wire.String(in.Cwd), Timeout: time.Duration(in.Timeout) * time.Second}
	guest, err := s.box.current().Command(ctx, command, sandbox.CommandOptions{AllowStale: true})
	if err != nil {
		return reply{}, err
	}
	p := newProcess(guest, in)
	if in.Background {
		return s.startJob(ctx, p)
	}
	p.run(ctx)
	return p.tell(ctx, "")
}

// process is one command, from before its start until after its end.
type process struct {
	runInput
	guest   *sandbox.Process
	output  output
	signals chan syscall.Signal

	done chan struct{} // closed once exit and err are set
	exit wire.Exit
	err  error

	// telling keeps two replies from dividing the new output between them.
	telling sync.Mutex
}

func newProcess(guest *sandbox.Process, in runInput) *process {
	return &process{runInput: in, guest: guest, signals: make(chan syscall.Signal, 2), done: make(chan struct{})}
}

// run returns when the command has ended. If ctx ends first, the guest kills it.
func (p *process) run(ctx context.Context) {
	defer close(p.done)
	for _, shell := range []string{"bash", "sh"} {
		// One pipe keeps the two streams in their order.
		p.guest.Command.Args = []string{shell, "-c", "exec 2>&1; " + p.Command}
		streams := wire.Streams{Stdin: strings.NewReader(p.Stdin), Stdout: &p.output, Stderr: &p.output, Signals: p.signals}
		if p.exit, p.err = p.guest.Run(ctx, streams); p.exit.Problem == "" {
			break
		}
	}
	if p.exit.Problem != "" {
		p.err = errors.New(p.exit.Problem)
	}
}

func (p *process) hasEnded() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// ending says how a process that has ended did so.
func (p *process) ending() string {
	switch {
	case p.err != nil:
		return "failed"
	case p.exit.TimedOut:
		return fmt.Sprintf("killed after its timeout of %d s", p.Timeout)
	default:
		return fmt.Sprintf("exit status %d", p.exit.Status)
	}
}

// tell returns the output that is new, and then the state of p after label.
func (p *process) tell(ctx context.Context, label string) (reply, error) {
	if ctx.Err() != nil {
		return reply{}, context.Cause(ctx) // the new output must not go to a call that nobody reads
	}
	p.telling.Lock()
	defer p.telling.Unlock()
	hasEnded := p.hasEnded() // before the output is taken, so that none comes later
	r := reply{text: show(ctx, p.guest.Guest, p.output.take())}
	if !hasEnded {
		r.text, r.warnings = r.text+"["+label+"still running]", p.guest.Warnings(ctx, wire.Exit{})
		return r, nil
	}
	if p.err != nil {
		return r, fromGuest(p.err)
	}
	r.text, r.warnings = r.text+"["+label+p.ending()+"]", p.guest.Warnings(ctx, p.exit)
	r.failed = p.exit.TimedOut || p.exit.Status != 0
	return r, nil
}

// show saves what it has to cut, since the command may be costly to repeat.
func show(ctx context.Context, open wire.Opener, t transcript) string {
	if !t.isLong() {
		return t.show("")
	}
	ctx, cancel := context.WithTimeout(ctx, guestTimeout)
	defer cancel()
	path := "/tmp/output-" + strings.ToLower(rand.Text()[:8]) + ".txt"
	switch _, err := files.Write(ctx, open, path, t.head); {
	case err != nil:
		return t.show("to see it all, send the output to a file")
	case t.size > maxKept:
		return t.show(fmt.Sprintf("the first %d MiB are in %s", maxKept>>20, path))
	default:
		return t.show("all of it is in " + path)
	}
}
