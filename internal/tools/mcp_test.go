package tools

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/memory/memorytest"
	"github.com/sandbox/sandbox/internal/spec"
)

// reference is the server with which the protocol's makers exercise clients.
const reference = "mcp-server-everything"

func useReference(r *rig) {
	r.t.Helper()
	r.call("t --help", 0, "  get-sum  ")
	r.call("t get-sum --help", 0, "Usage: tools t get-sum --a NUMBER --b NUMBER")
	r.call("t get-sum --a 2 --b 3.5", 0, "5.5")
	r.call("t get-sum --a two --b 3", ExitUsage, "--a must be a number")
	r.call("t get-annotated-message --message-type loud", ExitUsage, "one of error, success, debug")
	r.call("t get-resource-links --count 99", ExitFailed, "10")
	r.call("t get-structured-content --location Chicago", 0, `"temperature"`)
	input := func() ([]byte, error) { return []byte(`{"message": "two\nlines"}`), nil }
	r.want(r.Run(r.t.Context(), Request{Words: []string{"t", "echo"}, Input: input}), 0, "Echo: two\nlines\n")
	reply := <-r.start(r.t.Context(), "t", "get-tiny-image", "--out", "logo.png")
	if r.want(reply, 0, "KiB: logo.png]"); !bytes.HasPrefix(reply.Files[0].Data, []byte("\x89PNG")) {
		r.t.Errorf("saved %.8q", reply.Files[0].Data)
	}
	r.call("async wait "+r.async("t trigger-long-running-operation --duration 0.05 --steps 1"), 0, "completed")
}

func TestTheReferenceServerOverStdio(t *testing.T) {
	memorytest.Need(t, reference)
	t.Setenv("OF_THE_USER", "private")
	r := newRig(t).declare(spec.Tool{MCP: true, Command: []string{reference}, Rules: spec.ToolRules{Secrets: []string{"KEY"}}}, secret("KEY", `the"key`))
	useReference(r)
	if env := r.call("t get-env", 0, `"KEY": "********"`); strings.Contains(env, "private") {
		t.Errorf("it has our environment: %s", env)
	}
}

// serveReference starts it on a port of loopback alone, for which it has no setting.
func serveReference(t *testing.T, port string) (_ string, kill func()) {
	const onLoopback = `const s = require("net").Server.prototype, listen = s.listen;
		s.listen = function () { return listen.call(this, process.env.PORT, "127.0.0.1", () => console.log("port", this.address().port)) }`
	preload := filepath.Join(t.TempDir(), "preload.cjs")
	expect.OK(t, os.WriteFile(preload, []byte(onLoopback), 0o600))
	cmd := exec.Command(reference, "streamableHttp")
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "PORT=" + port, "NODE_OPTIONS=--require " + preload}
	stdout := expect.Must(cmd.StdoutPipe())
	expect.OK(t, cmd.Start())
	kill = func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	t.Cleanup(kill)
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if port, ok := strings.CutPrefix(lines.Text(), "port "); ok {
			go func() { _, _ = io.Copy(io.Discard, stdout) }()
			return port, kill
		}
	}
	t.Fatal("it did not listen")
	return "", nil
}

func TestTheReferenceServerOverHTTP(t *testing.T) {
	memorytest.Need(t, reference)
	port, kill := serveReference(t, "0")
	r := newRig(t).declare(spec.Tool{MCP: true, URL: "http://127.0.0.1:" + port + "/mcp"})
	useReference(r)

	// A server that has been restarted knows no session, which costs no call.
	kill()
	serveReference(t, port)
	time.Sleep(recheckInterval)
	r.call("t echo --message again", 0, "Echo: again")
}

// fragileServer does what the reference server cannot be made to.
func fragileServer(crash func()) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "fragile"}, nil)
	add := func(name string, run func(context.Context) string) {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)}, func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: run(ctx)}}}, nil
		})
	}
	add("pid", func(context.Context) string { return fmt.Sprint(os.Getpid()) })
	add("pay", func(context.Context) string { crash(); return "paid" })
	add("hang", func(ctx context.Context) string { <-ctx.Done(); return "" })
	add("grow", func(context.Context) string { add("new", func(context.Context) string { return "grown" }); return "" })
	return server
}

func TestMain(m *testing.M) {
	if ledger := os.Getenv("FRAGILE_LEDGER"); ledger != "" {
		_ = fragileServer(func() {
			_, _ = expect.Must(os.OpenFile(ledger, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)).WriteString("paid\n")
			_, _ = fmt.Fprintln(os.Stderr, "out of luck with", os.Getenv("KEY"))
			os.Exit(1)
		}).Run(context.Background(), &mcp.StdioTransport{})
		return
	}
	m.Run()
}

func TestACrashedServerIsRestartedAndItsCallIsNotRepeated(t *testing.T) {
	ledger := filepath.Join(t.TempDir(), "ledger")
	tool := spec.Tool{MCP: true, Command: []string{expect.Must(os.Executable())}, Env: map[string]string{"FRAGILE_LEDGER": ledger}, Rules: spec.ToolRules{Secrets: []string{"KEY"}}}
	r := newRig(t).declare(tool, secret("KEY", "the-key"))
	first := r.call("t pid", 0, "")
	expect.Equal(t, r.declare(tool, secret("KEY", "the-key")).call("t pid", 0, ""), first)
	r.call("t pay", ExitBroken, "  out of luck with *******\nhint: part or all of the call may have been carried out")
	second := r.call("t pid", 0, "")
	expect.Equal(t, string(expect.Must(os.ReadFile(ledger))), "paid\n")

	r.call("t grow", 0, "")
	eventually(t, func() bool { return string((<-r.start(t.Context(), "t", "new")).Stdout) == "grown\n" })

	// A new secret takes a new process, and the end of the sandbox ends that.
	third := r.declare(tool, secret("KEY", "another-key")).call("t pid", 0, "")
	if first == second || second == third {
		t.Errorf("the servers were %q", []string{first, second, third})
	}
	r.Close()
	expect.Equal(t, isAlive(second) || isAlive(third), false)
}

func TestAServerThatHangsIsReplaced(t *testing.T) {
	tool := spec.Tool{Name: "t", MCP: true, Command: []string{expect.Must(os.Executable())}, Env: map[string]string{"FRAGILE_LEDGER": "unused"}}
	r := newRig(t).declare(tool)
	first, grant := r.call("t pid", 0, ""), r.granted()[0]
	grant.Timeout = 100 * time.Millisecond
	r.Grant(grant)
	r.call("t hang", ExitTimeout, "stopped after 100ms")
	eventually(t, func() bool { return !isAlive(first) })
	grant.Timeout = 0
	r.Grant(grant)
	r.call("t pid", 0, "")

	tool.Rules.Ask = []string{"pai"}
	r.declare(tool).call("t pay", ExitRefused, `t has no action "pai", which its ask_for names`)
	r.declare(spec.Tool{MCP: true, Command: shell("echo no such package >&2")}).call("t --help", ExitBroken, "  no such package\nhint: nothing was done")
}

func TestACallToAURLIsSentOnceWithItsSecret(t *testing.T) {
	var paid atomic.Int32
	var site *httptest.Server
	server := fragileServer(func() { paid.Add(1); site.CloseClientConnections() })
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	site = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Authorization") != "Bearer the-key" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, req)
	}))
	t.Cleanup(site.Close)
	tool := spec.Tool{MCP: true, URL: site.URL, Headers: map[string]string{"Authorization": "Bearer ${KEY}"}, Rules: spec.ToolRules{Secrets: []string{"KEY"}}}
	r := newRig(t).declare(tool, secret("KEY", "a-wrong-key", hostOf(site.URL)))
	r.call("t pid", ExitBroken, "Unauthorized")
	r.declare(tool, secret("KEY", "the-key", hostOf(site.URL))).call("t pay", ExitBroken, "check before you repeat it")
	r.call("t pid", 0, "")
	expect.Equal(t, paid.Load(), 1)
}

func TestAnEndlessReplyIsNotReadToItsEnd(t *testing.T) {
	var sent atomic.Int64
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		for spaces, err := bytes.Repeat([]byte(" "), 1<<20), error(nil); err == nil && sent.Add(1<<20) < 3*maxMessage; {
			_, err = w.Write(spaces)
		}
	}))
	defer site.Close()
	newRig(t).declare(spec.Tool{MCP: true, URL: site.URL}).call("t --help", ExitBroken, "its reply is over 64 MiB")
}

func TestASchemaBecomesFlags(t *testing.T) {
	action := actionOf(&mcp.Tool{Name: "file", Description: "File an issue. It is public.", InputSchema: json.RawMessage(`{
		"required": ["title"],
		"$defs": {"State": {"type": "string", "enum": ["open", "shut"]}, "Person": {"type": "object"}},
		"properties": {
			"title": {"type": "string", "description": "One\n line"},
			"async": {"type": "boolean"},
			"due_days": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": 7},
			"labels": {"type": ["array", "null"], "items": {"type": "string"}},
			"people": {"type": "array", "items": {"$ref": "#/$defs/Person"}},
			"state": {"$ref": "#/$defs/State"},
			"whatever": true
		}}`)})
	expect.Equal(t, action.Summary, "File an issue")
	expect.Equal(t, offer{Grant{Namespace: &Namespace{Name: "t"}}, action}.help(), `File an issue. It is public.

$defs: {"Person":{"type":"object"},"State":{"type":"string","enum":["open","shut"]}}

Usage: tools t file --title TEXT

Flags:
  --title TEXT        One line (required)
  --async
  --due-days INTEGER  (default 7)
  --labels TEXT       (repeatable)
  --people JSON       Schema: {"type":"array","items":{"$ref":"#/$defs/Person"}}
  --state TEXT        (one of open, shut)
  --whatever JSON     Schema: true
`)
	args := expect.Must(action.Parse("--title", "7", "--async", "--due-days", "2", "--labels", "a", "--people", `[{"id":1}]`))
	expect.Equal(t, string(args), `{"async":true,"due_days":2,"labels":["a"],"people":[{"id":1}],"title":"7"}`)
}
