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
	seen    seenNotes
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
	s := &server{life: life, manager: opts.Manager, report: &reporter{log: opts.UI}, box: box{target: opts.Target, patience: startPatience}}
	s.manager.Report = s.report
	s.paths.know(opts.Target.Project, "<project>")
	s.paths.know(s.manager.Home, hiddenPath)
	s.paths.know(s.manager.Store.Dir, hiddenPath)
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
	return s
}
