package envd

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"

	"connectrpc.com/connect"

	"github.com/sandbox/sandbox/internal/wire"
)

type processConfig struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args,omitempty"`
	Envs map[string]string `json:"envs,omitempty"`
	Cwd  string            `json:"cwd,omitempty"`
}

type processInfo struct {
	Config processConfig `json:"config"`
	PID    int           `json:"pid"`
	Tag    string        `json:"tag,omitempty"`
}

type pty struct{ Size struct{ Cols, Rows uint16 } }

func (p pty) size() wire.WindowSize { return wire.WindowSize{Rows: p.Size.Rows, Columns: p.Size.Cols} }

type startRequest struct {
	Process processConfig
	Pty     *pty
	Tag     string
	Stdin   *bool // open unless it is false
}

// processRequest is the request of every call about a running process.
type processRequest struct {
	Process struct {
		PID int
		Tag string
	}
	Input  struct{ Stdin, Pty []byte }
	Pty    *pty
	Signal string
}

type processEvent struct {
	Start     *startEvent `json:"start,omitempty"`
	Data      *dataEvent  `json:"data,omitempty"`
	End       *endEvent   `json:"end,omitempty"`
	KeepAlive *none       `json:"keepalive,omitempty"`
}

type startEvent struct {
	PID int `json:"pid"`
}

type dataEvent struct {
	Stdout []byte `json:"stdout,omitempty"`
	Stderr []byte `json:"stderr,omitempty"`
	Pty    []byte `json:"pty,omitempty"`
}

type endEvent struct {
	ExitCode int    `json:"exitCode"`
	Exited   bool   `json:"exited"`
	Status   string `json:"status"`
	Error    string `json:"error,omitempty"`
}

type processReply struct {
	Event processEvent `json:"event"`
}

// command is a process that the SDK has started, with whoever follows it.
type command struct {
	processInfo
	Process
	hasPty, takesInput bool

	mu        sync.Mutex
	followers []*follower
	// ended is closed once end is set, and every follower has had the output.
	ended chan struct{}
	end   wire.Exit
}

// follower holds up the process while it is slow, as the reader of a pipe would.
type follower struct {
	output chan *dataEvent
	gone   chan struct{}
}

func (s *Server) offerProcesses() {
	const service = "/process.Process/"
	streaming(s, service+"Start", s.start)
	streaming(s, service+"Connect", func(ctx context.Context, _ caller, r *processRequest, send func(*processReply) error) error {
		c, err := s.find(r)
		if err != nil {
			return err
		}
		return c.relay(ctx, c.follow(), send)
	})
	type list struct {
		Processes []processInfo `json:"processes,omitempty"`
	}
	unary(s, service+"List", func(caller, *none) (all list, _ error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, c := range s.commands {
			all.Processes = append(all.Processes, c.processInfo)
		}
		return all, nil
	})
	for name, act := range map[string]func(*command, *processRequest) error{
		"SendInput": (*command).input, "SendSignal": (*command).signal, "CloseStdin": (*command).closeInput, "Update": (*command).update,
	} {
		unary(s, service+name, func(_ caller, r *processRequest) (none, error) {
			c, err := s.find(r)
			if err != nil {
				return none{}, err
			}
			return none{}, act(c, r)
		})
	}
	s.mux.Handle(service+"StreamInput", connect.NewClientStreamHandler(service+"StreamInput", s.streamInput, options()))
}

func (s *Server) find(r *processRequest) (*command, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.commands {
		if c.processInfo.PID == r.Process.PID || c.Tag != "" && c.Tag == r.Process.Tag {
			return c, nil
		}
	}
	return nil, missing(fmt.Sprintf("process with pid %d not found", r.Process.PID))
}

// start leaves the process running when its caller goes. Only the call's timeout ends it.
func (s *Server) start(ctx context.Context, who caller, r *startRequest, send func(*processReply) error) error {
	config := r.Process
	cmd := wire.Command{Args: append([]string{config.Cmd}, config.Args...), Dir: wire.String(who.absolute(config.Cwd)), User: who.name}
	for _, name := range slices.Sorted(maps.Keys(config.Envs)) {
		cmd.Env = append(cmd.Env, name+"="+config.Envs[name])
	}
	if deadline, ok := ctx.Deadline(); ok {
		cmd.Timeout = max(time.Until(deadline), time.Millisecond)
	}
	if r.Pty != nil {
		cmd.Terminal = &wire.Terminal{Size: r.Pty.size()}
	}
	p, err := s.machine.Start(cmd)
	if err != nil {
		return connect.NewError(connect.CodeInvalidArgument, err)
	}
	c := &command{processInfo: processInfo{config, p.PID(), r.Tag}, Process: p, hasPty: r.Pty != nil, ended: make(chan struct{})}
	if c.takesInput = c.hasPty || r.Stdin == nil || *r.Stdin; !c.takesInput {
		p.EndInput()
	}
	first := c.follow()
	s.mu.Lock()
	s.commands = append(s.commands, c)
	s.mu.Unlock()
	go func() {
		c.end = p.Wait(c.broadcast)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.commands = slices.DeleteFunc(s.commands, func(other *command) bool { return other == c })
		close(c.ended)
	}()
	return c.relay(ctx, first, send)
}

func (c *command) follow() *follower {
	f := &follower{make(chan *dataEvent), make(chan struct{})}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.followers = append(slices.Clone(c.followers), f)
	return f
}

func (c *command) unfollow(f *follower) {
	close(f.gone)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.followers = slices.DeleteFunc(slices.Clone(c.followers), func(other *follower) bool { return other == f })
}

func (c *command) broadcast(kind wire.Kind, data []byte) {
	event := &dataEvent{}
	switch data = slices.Clone(data); {
	case c.hasPty:
		event.Pty = data
	case kind == wire.Stderr:
		event.Stderr = data
	default:
		event.Stdout = data
	}
	c.mu.Lock()
	followers := c.followers
	c.mu.Unlock()
	for _, f := range followers {
		select {
		case f.output <- event:
		case <-f.gone:
		}
	}
}

func (c *command) relay(ctx context.Context, f *follower, send func(*processReply) error) error {
	defer c.unfollow(f)
	silence := time.NewTicker(keepAlive)
	defer silence.Stop()
	for event := (processEvent{Start: &startEvent{c.processInfo.PID}}); ; {
		if err := send(&processReply{event}); err != nil || event.End != nil {
			return err
		}
		select {
		case data := <-f.output:
			event = processEvent{Data: data}
		case <-silence.C:
			event = processEvent{KeepAlive: &none{}}
		case <-ctx.Done():
			return ctx.Err()
		case <-c.ended:
			if c.end.TimedOut {
				return context.DeadlineExceeded
			}
			event = processEvent{End: describeEnd(c.end)}
		}
	}
}

func describeEnd(exit wire.Exit) *endEvent {
	end := &endEvent{ExitCode: int(exit.Status), Exited: true, Status: fmt.Sprint("exit status ", exit.Status)}
	switch {
	case exit.Status == 0:
	case exit.OutOfMemory:
		end.Error = end.Status + ": the sandbox ran out of memory"
	default:
		end.Error = end.Status
	}
	return end
}

func (c *command) input(r *processRequest) error {
	if !c.takesInput {
		return invalid("the process was started without stdin")
	}
	return c.Type(append(r.Input.Stdin, r.Input.Pty...))
}

func (c *command) closeInput(*processRequest) error {
	c.EndInput()
	return nil
}

func (c *command) update(r *processRequest) error {
	if r.Pty != nil {
		c.Resize(r.Pty.size())
	}
	return nil
}

// signal returns after a kill once the process has left the list, unless a follower holds it up.
func (c *command) signal(r *processRequest) error {
	switch r.Signal {
	case "SIGNAL_SIGTERM":
		c.Signal(syscall.SIGTERM)
	case "SIGNAL_SIGKILL":
		c.Signal(syscall.SIGKILL)
		select {
		case <-c.ended:
		case <-time.After(time.Second):
		}
	default:
		return invalid("the signal must be SIGNAL_SIGTERM or SIGNAL_SIGKILL")
	}
	return nil
}

type inputEvent struct{ Start, Data *processRequest }

func (s *Server) streamInput(_ context.Context, events *connect.ClientStream[inputEvent]) (*connect.Response[none], error) {
	var c *command
	for events.Receive() {
		var err error
		switch event := events.Msg(); {
		case event.Start != nil:
			c, err = s.find(event.Start)
		case event.Data != nil && c == nil:
			err = invalid("the stream must first name a process")
		case event.Data != nil:
			err = c.input(event.Data)
		}
		if err != nil {
			return nil, err
		}
	}
	return connect.NewResponse(&none{}), events.Err()
}
