package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/ui"
)

const (
	// maxCalls keeps a client well below the streams that a sandbox has.
	maxCalls = 32
	// heartbeat is how often a slow call reports progress, which keeps some clients waiting.
	heartbeat = 3 * time.Second
)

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
	text     string
	image    *sdk.ImageContent
	warnings []string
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
	if schema.Properties == nil {
		schema.Properties = map[string]*jsonschema.Schema{} // some models' APIs insist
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
		if client := req.ClientInfo(); client != nil {
			ctx = context.WithValue(ctx, clientNameKey{}, client.Name)
		}
		return s.answer(ctx, req, func(ctx context.Context) (reply, error) { return do(ctx, in) }), nil, nil
	})
}

type clientNameKey struct{}

// clientName returns what the client of a call says that it is called.
func clientName(ctx context.Context) string {
	name, _ := ctx.Value(clientNameKey{}).(string)
	return name
}

// dropNulls takes an argument of null as one that was left out, which is how some models mean it.
func dropNulls(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
		var arguments map[string]json.RawMessage
		if call, ok := req.(*sdk.CallToolRequest); ok && call.Params != nil && json.Unmarshal(call.Params.Arguments, &arguments) == nil {
			maps.DeleteFunc(arguments, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
			if call.Params.Arguments = nil; len(arguments) > 0 {
				call.Params.Arguments, _ = json.Marshal(arguments)
			}
		}
		return next(ctx, method, req)
	}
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
	for _, warning := range append(s.report.take(), r.warnings...) {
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
