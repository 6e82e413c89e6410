package tools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
)

const (
	maxActions = 1000
	// maxMessage has room for the largest file, in base64.
	maxMessage = 2 * MaxFile
	// recheckInterval is the wait before a server that failed to start is tried again. It is also how
	// long the actions of a server at a URL are cached.
	recheckInterval = time.Second
)

// server is an MCP server, which is started or dialled when it is first needed, and again after it
// has been lost. A call is never sent twice, even if it fails.
type server struct {
	*declared
	// turn guards the fields below. It is a channel so that a waiting call can give up.
	turn    chan struct{}
	session *session
	failure error // of the last start
	failed  time.Time
	ending  sync.WaitGroup
}

// session is one connection to a server.
type session struct {
	*mcp.ClientSession
	end     context.CancelFunc
	ended   <-chan struct{}
	stderr  *tail
	calls   atomic.Int32
	changed atomic.Bool

	actions []Action
	listed  time.Time
}

func newServer(t *declared) *server { return &server{declared: t, turn: make(chan struct{}, 1)} }

func (s *server) close() {
	if s.session != nil {
		s.session.end()
	}
	s.ending.Wait()
}

func (s *server) discover(ctx context.Context) ([]Action, error) {
	_, actions, err := s.liveSession(ctx)
	// A pattern that matches nothing, after a typo or a rename in the server, would let a call run unapproved.
	for _, pattern := range s.Rules.Ask {
		if err == nil && pattern != "*" && !slices.ContainsFunc(actions, func(a Action) bool { return spec.ToolRules{Ask: []string{pattern}}.Asks(a.Name) }) {
			err = fail(ExitRefused, fmt.Sprintf("the user can correct [tools.%s] in %s", s.Name, s.Source), "%s has no action %q, which its ask_for names", s.Name, pattern)
		}
	}
	return actions, err
}

// liveSession returns a session that is alive, as far as can be known without a call.
func (s *server) liveSession(ctx context.Context) (*session, []Action, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, nil, s.unreachable(context.Cause(ctx), nil)
	}
	if old := s.session; old != nil {
		err := s.list(ctx, old)
		if err == nil {
			return old, old.actions, nil
		}
		// Other calls may still get their answers.
		if old.calls.Load() > 0 && !old.isOver() {
			return nil, nil, s.unreachable(err, old.stderr)
		}
		old.end()
		s.session = nil
	}
	if time.Since(s.failed) < recheckInterval {
		return nil, nil, s.failure
	}
	now, err := s.connect(ctx)
	if err != nil {
		if ctx.Err() == nil {
			s.failure, s.failed = err, time.Now()
		}
		return nil, nil, err
	}
	s.session = now
	return now, now.actions, nil
}

func (s *session) isOver() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}

func (s *server) connect(ctx context.Context) (_ *session, err error) {
	life, end := context.WithCancel(context.Background())
	now := &session{end: end, ended: life.Done(), stderr: &tail{}}
	transport, closed, err := s.transport(life, now)
	if err != nil {
		end()
		return nil, err
	}
	options := &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}, MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true}}
	if s.URL == "" {
		options.ToolListChangedHandler = func(context.Context, *mcp.ToolListChangedRequest) { now.changed.Store(true) }
	}
	// A server that does not read would hold the first request for ever.
	defer context.AfterFunc(ctx, end)()
	if now.ClientSession, err = mcp.NewClient(&mcp.Implementation{Name: "sandbox", Version: "1"}, options).Connect(ctx, transport, nil); err != nil {
		end()
		closed()
		return nil, s.unreachable(err, now.stderr)
	}
	go func() {
		_ = now.Wait()
		end()
	}()
	s.ending.Go(func() {
		<-life.Done()
		_ = now.Close()
		closed()
	})
	if err := s.list(ctx, now); err != nil {
		end()
		return nil, s.unreachable(err, now.stderr)
	}
	return now, nil
}

// transport returns a transport that lasts until life ends. closed then waits for its cleanup.
func (s *server) transport(life context.Context, now *session) (_ mcp.Transport, closed func(), _ error) {
	if s.URL != "" {
		client := newEndpoint(s.declared).client
		// The SDK's retries only ask for the rest of an answer, and never repeat a call.
		return &mcp.StreamableClientTransport{Endpoint: s.URL, HTTPClient: client, MaxRetries: 2, DisableStandaloneSSE: true, MaxEventSize: maxMessage}, client.CloseIdleConnections, nil
	}
	cmd := s.program()
	// Unlike StdoutPipe, this is not closed before the server's last answer has been read.
	answers, stdout := io.Pipe()
	cmd.Stdout, cmd.Stderr = stdout, now.stderr
	stdin, requests, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer stdin.Close()
	cmd.Stdin = stdin
	ended, err := s.start(life, cmd)
	if err != nil {
		return nil, nil, errors.Join(err, requests.Close())
	}
	go func() {
		<-ended
		_, _ = stdout.Close(), requests.Close()
	}()
	context.AfterFunc(life, func() { _, _ = answers.Close(), requests.Close() })
	return &mcp.IOTransport{Reader: answers, Writer: requests, MaxLineLength: maxMessage}, func() { <-ended }, nil
}

// list brings a session's actions up to date. A local program announces changes, and its exit is
// noticed; a server at a URL has to be polled.
func (s *server) list(ctx context.Context, now *session) error {
	if now.isOver() {
		return mcp.ErrConnectionClosed
	}
	if !now.changed.Swap(false) && !now.listed.IsZero() && (s.URL == "" || time.Since(now.listed) < recheckInterval) {
		return nil
	}
	var actions []Action
	for tool, err := range now.Tools(ctx, nil) {
		if err != nil {
			now.changed.Store(true)
			return err
		}
		if len(actions) == maxActions {
			break
		}
		action := actionOf(tool)
		action.Run = func(ctx context.Context, call *Call) (Result, error) { return s.call(ctx, tool.Name, call) }
		actions = append(actions, action)
	}
	now.actions, now.listed = actions, time.Now()
	return nil
}

func (s *server) call(ctx context.Context, name string, call *Call) (Result, error) {
	now, _, err := s.liveSession(ctx)
	if err != nil {
		return Result{}, err
	}
	now.calls.Add(1)
	defer now.calls.Add(-1)
	type answer struct {
		result *mcp.CallToolResult
		err    error
	}
	answered := make(chan answer, 1)
	go func() {
		result, err := now.CallTool(ctx, &mcp.CallToolParams{Name: name, Arguments: call.Args})
		answered <- answer{result, err}
	}()
	var a answer
	select {
	case a = <-answered:
	case <-ctx.Done():
		// The server may be stuck for good, and only killing it is sure to end the call.
		if errors.Is(ctx.Err(), context.DeadlineExceeded) && s.URL == "" && now.calls.Load() == 1 {
			now.end()
		}
		return Result{}, ctx.Err()
	}
	if a.err == nil {
		return resultOf(a.result, call)
	}
	if refusal, ok := errors.AsType[*jsonrpc.Error](a.err); ok && isServerError(refusal) {
		if refusal.Code == jsonrpc.CodeInvalidParams {
			return Result{}, fail(ExitUsage, fmt.Sprintf("see `tools %s %s --help`", s.Name, name), "%s", refusal.Message)
		}
		return Result{}, errors.New(refusal.Message)
	}
	if now.changed.Store(true); s.URL == "" && ctx.Err() == nil {
		now.end()
	}
	err = fail(ExitBroken, checkFirst+"; the next call starts afresh", "lost the server of %s during the call: %s", s.Name, s.withoutURL(a.err))
	return Result{}, hint.WithDetail(err, now.stderr.String())
}

// isServerError tells a server's own error from those with which the SDK reports a broken connection.
func isServerError(err *jsonrpc.Error) bool {
	return !slices.Contains([]string{"client is closing", "server is closing", "rejected by transport"}, err.Message)
}

func (s *server) unreachable(err error, stderr *tail) error {
	err = fail(ExitBroken, fmt.Sprintf("nothing was done; if it goes on, the user can check [tools.%s] in %s", s.Name, s.Source), "the server of %s does not answer: %s", s.Name, s.withoutURL(err))
	return hint.WithDetail(err, stderr.String())
}

func (s *server) withoutURL(err error) string {
	if s.URL == "" {
		return err.Error()
	}
	return strings.ReplaceAll(withoutURL(err).Error(), s.URL, "its URL")
}

// tail is a writer that keeps its last whole lines. A secret is one line, so it is never cut in two.
type tail struct {
	mu    sync.Mutex
	lines []string
	open  []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const maxLines = 10
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, b := range p {
		if b == '\n' {
			t.lines, t.open = append(t.lines[max(0, len(t.lines)-maxLines+1):], string(t.open)), t.open[:0]
		} else if len(t.open) < 2*maskMargin {
			t.open = append(t.open, b)
		}
	}
	return len(p), nil
}

func (t *tail) String() string {
	if t == nil {
		return ""
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.Join(t.lines, "\n")
}
