// Package mcp serves one sandbox and its vault to an agent that runs outside,
// over the Model Context Protocol.
//
// The client is trusted no more than a guest. No tool takes a sandbox's name, a
// setting or a path on the host, and no message shows such a path.
package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
)

const (
	// maxCalls keeps a client well below the streams that a sandbox has.
	maxCalls = 32
	// heartbeat is how often a slow call reports progress, which keeps some clients waiting.
	heartbeat = 3 * time.Second
)

const instructions = `These tools work in a sandbox: a Linux virtual machine, apart from the user's computer.

- The user's project, if there is one, is copied to /workspace, where commands start and relative paths begin. The user's later edits arrive by themselves. Yours stay in the sandbox until the user takes them with "sandbox apply".
- You are the user "agent", with sudo. Files last from one conversation to the next.
- The network is closed except for package mirrors and what the user has allowed. Secrets appear as placeholders, which work in requests to their own hosts.
- Where a message names a "sandbox ..." command, it is for the user to run on their computer: ask them.
- If the sandbox has a memory, call memory_context before a task, and write down what you learned after it.`

// Options say what to serve.
type Options struct {
	// Manager's Report is replaced, so that the client hears its warnings too.
	Manager *sandbox.Manager
	Target  sandbox.Target
	Version string
	// UI has the protocol on In and Out, and the user's log on Err.
	UI *ui.UI
}

type server struct {
	sdk *sdk.Server
	// life ends when the client leaves. It bounds what outlasts a call.
	life    context.Context
	working sync.WaitGroup
	calls   atomic.Int32

	manager *sandbox.Manager
	report  *reporter
	paths   hostPaths
	box     box
	jobs    jobs
	// editing makes edits that are called together apply one after the other.
	editing sync.Mutex
	// saving does the same for snapshots, which are counted first.
	saving sync.Mutex
}

// Serve answers one client until it leaves or ctx ends, and then kills the
// commands that it has left running. The sandbox is started by the first call
// that needs it, and stays up.
func Serve(ctx context.Context, opts Options) error {
	ctx, cancel := context.WithCancel(ctx)
	s := newServer(ctx, opts)
	defer s.working.Wait()
	defer cancel()
	err := s.sdk.Run(ctx, &sdk.IOTransport{Reader: io.NopCloser(opts.UI.In), Writer: opts.UI.Out})
	if err == nil || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return hint.With(fmt.Errorf("talk to the client: %w", err), "this command is for an MCP client to start; `sandbox mcp --config` shows how")
}

func newServer(life context.Context, opts Options) *server {
	s := &server{life: life, manager: opts.Manager, report: &reporter{log: opts.UI}, box: box{target: opts.Target}}
	s.manager.Report = s.report
	s.paths.know(opts.Target.Project, "<project>")
	s.paths.know(s.manager.Home, hiddenPath)
	s.paths.know(s.manager.Store.Dir, hiddenPath)
	s.sdk = sdk.NewServer(&sdk.Implementation{Name: "sandbox", Version: opts.Version}, &sdk.ServerOptions{
		Instructions: instructions,
		Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}},
	})
	s.offerCommands()
	s.offerFiles()
	s.offerSnapshots()
	s.offerMemory()
	return s
}

// effect is what a tool does to the sandbox, by which clients choose whether to ask first.
type effect int

const (
	reads    effect = iota
	adds            // it changes nothing that was there
	replaces        // to repeat it changes nothing more
	destroys
	anything // the network included
)

// tool describes one to the client.
type tool struct {
	name, title, about string
	effect             effect
	// choices are the values that some of its arguments are limited to.
	choices map[string][]string
}

// reply is what a tool has to show.
type reply struct {
	text  string
	image *sdk.ImageContent
	// failed marks a reply that tells of a failure, such as a command's.
	failed bool
}

func say(format string, args ...any) reply { return reply{text: fmt.Sprintf(format, args...)} }

// offer adds a tool whose arguments are the fields of In.
func offer[In any](s *server, t tool, do func(context.Context, In) (reply, error)) {
	schema, err := jsonschema.For[In](nil)
	if err != nil {
		panic(err)
	}
	for name, choices := range t.choices {
		for _, choice := range choices {
			schema.Properties[name].Enum = append(schema.Properties[name].Enum, choice)
		}
	}
	annotations := &sdk.ToolAnnotations{
		Title: t.title, ReadOnlyHint: t.effect == reads, IdempotentHint: t.effect == reads || t.effect == replaces,
		DestructiveHint: new(t.effect >= replaces), OpenWorldHint: new(t.effect == anything),
	}
	described := &sdk.Tool{Name: t.name, Title: t.title, Description: t.about, InputSchema: schema, Annotations: annotations}
	// Results are for a model to read, so they are plain text and have no schema.
	sdk.AddTool(s.sdk, described, func(ctx context.Context, req *sdk.CallToolRequest, in In) (*sdk.CallToolResult, any, error) {
		return s.answer(ctx, req, func(ctx context.Context) (reply, error) { return do(ctx, in) }), nil, nil
	})
}

func (s *server) answer(ctx context.Context, req *sdk.CallToolRequest, do func(context.Context) (reply, error)) *sdk.CallToolResult {
	defer s.calls.Add(-1)
	if s.calls.Add(1) > maxCalls {
		return s.render(reply{}, hint.With(fmt.Errorf("%d calls are under way, which is the most", maxCalls), "wait for one to end"))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer context.AfterFunc(s.life, cancel)()
	var beating sync.WaitGroup
	beating.Go(func() { s.beat(ctx, req) })
	r, err := do(ctx)
	isCancelled := ctx.Err() != nil
	cancel()
	beating.Wait() // progress must not follow the result
	if isCancelled {
		// Nobody will read it, so the warnings wait for the next.
		return &sdk.CallToolResult{IsError: true, Content: []sdk.Content{&sdk.TextContent{Text: "error: cancelled"}}}
	}
	return s.render(r, err)
}

func (s *server) beat(ctx context.Context, req *sdk.CallToolRequest) {
	token := req.Params.GetProgressToken()
	for began := time.Now(); token != nil; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(heartbeat):
		}
		progress := &sdk.ProgressNotificationParams{ProgressToken: token, Progress: time.Since(began).Round(time.Second).Seconds(), Message: s.paths.hide(s.report.doing())}
		_ = req.Session.NotifyProgress(ctx, progress) // a client that has gone ends ctx
	}
}

// guestError is an error whose paths are the guest's, and may be shown.
type guestError struct{ error }

func (e guestError) Unwrap() error { return e.error }

func inGuest(err error) error {
	if err == nil {
		return nil
	}
	return guestError{err}
}

func (s *server) render(r reply, err error) *sdk.CallToolResult {
	var lines []string
	if r.text != "" {
		lines = append(lines, strings.TrimSuffix(r.text, "\n"))
	}
	if err != nil {
		hide := s.paths.hide
		if _, ok := errors.AsType[guestError](err); ok {
			hide = func(text string) string { return text }
		} else {
			s.report.log.Error(err)
		}
		lines = append(lines, "error: "+hide(oneLine(err.Error())))
		if next := hint.Of(err); next != "" {
			lines = append(lines, "hint: "+hide(oneLine(next)))
		}
	}
	for _, warning := range s.report.take() {
		lines = append(lines, "warning: "+s.paths.hide(oneLine(warning)))
	}
	result := &sdk.CallToolResult{IsError: r.failed || err != nil, Content: []sdk.Content{&sdk.TextContent{Text: strings.Join(lines, "\n")}}}
	if r.image != nil {
		result.Content = append(result.Content, r.image)
	}
	return result
}

// oneLine is for a message, which may quote whatever the client or the guest has sent.
func oneLine(text string) string {
	return shorten(ui.Clean(strings.ReplaceAll(text, "\n", "; ")), maxLine)
}
