// Package mcp serves one sandbox and its vault to an agent that runs outside,
// over the Model Context Protocol.
//
// The client is trusted no more than a guest. No tool takes a sandbox's name, a
// setting or a path on the host, and no message shows such a path.
package mcp

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/ui"
)

const instructions = `These tools work in a sandbox: a Linux virtual machine, apart from the user's computer.

- The user's project, if there is one, is copied to /workspace, where commands start and relative paths begin. The user's later edits arrive by themselves. Yours stay in the sandbox until the user takes them with "sandbox apply".
- You are the user "agent", with sudo. Files last from one conversation to the next.
- The network is closed except for package mirrors and what the user has allowed. Secrets appear as placeholders, which work in requests to their own hosts.
- Where a message names a "sandbox ..." command, it is for the user to run on their computer: ask them.
- If the sandbox has a memory, call memory_context before a task, and write down what you learned after it.`

// Options say what to serve.
type Options struct {
	Env config.Env
	// Name is that of the sandbox, or "" for the default one.
	Name    string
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

	report *reporter
	paths  hostPaths
	box    box
	jobs   jobs
	seen   seenNotes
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
	s, err := newServer(ctx, opts)
	if err != nil {
		cancel()
		return err
	}
	defer s.working.Wait()
	defer cancel()
	err = s.sdk.Run(ctx, &sdk.IOTransport{Reader: io.NopCloser(opts.UI.In), Writer: opts.UI.Out})
	if err == nil || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return hint.With(fmt.Errorf("talk to the client: %w", err), "this command is for an MCP client to start; `sandbox mcp --config` shows how")
}

func newServer(life context.Context, opts Options) (*server, error) {
	s := &server{life: life, report: &reporter{log: opts.UI}, box: box{timeout: startTimeout}}
	// It trusts nothing new: the client may have had a hand in sandbox.toml since the server began.
	m, err := sandbox.Caller{Env: opts.Env, Report: s.report}.Manager()
	if err == nil && opts.Name == "" {
		s.box.sandbox, err = m.Default()
	} else if err == nil {
		s.box.sandbox, err = m.Find(opts.Name)
	}
	if err != nil {
		return nil, err
	}
	project, _ := m.Project()
	for _, dir := range []string{opts.Env.Get("HOME"), string(m.Home), m.Cache.Dir} {
		s.paths.know(dir, hiddenPath)
	}
	s.paths.know(project, "<project>")
	s.sdk = sdk.NewServer(&sdk.Implementation{Name: "sandbox", Version: opts.Version}, &sdk.ServerOptions{
		Instructions: instructions,
		Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}},
	})
	s.sdk.AddReceivingMiddleware(dropNulls)
	s.offerCommands()
	s.offerFiles()
	s.offerDesktop()
	s.offerSnapshots()
	s.offerMemory()
	return s, nil
}
