// Package toolsmcp is `tools --mcp NAME`, which gives a harness in a guest one of the host's tools as an MCP server.
//
// Each request becomes an ordinary call of the `tools` command, so grants, approvals and the log all apply.
package toolsmcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandbox/sandbox/internal/wire/toolcall"
)

// Main serves the tool that args name on standard input and output.
func Main(socket string, args []string) int {
	if len(args) != 1 {
		fmt.Fprintln(os.Stderr, "error: --mcp takes the name of one tool\nhint: `tools --help` lists them")
		return 2
	}
	server, err := newServer(context.Background(), socket, args[0])
	if err == nil {
		err = server.Run(context.Background(), &mcp.StdioTransport{})
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", strings.TrimPrefix(strings.TrimSpace(err.Error()), "error: "))
		return 125
	}
	return 0
}

// action is an entry of `tools help NAME --json`.
type action struct {
	Name    string          `json:"name"`
	Summary string          `json:"summary"`
	Help    string          `json:"help"`
	Schema  json.RawMessage `json:"input_schema"`
}

// newServer returns a server with the granted actions of a tool that is an MCP server itself.
func newServer(ctx context.Context, socket, tool string) (*mcp.Server, error) {
	help, err := call(ctx, socket, nil, "help", tool, "--json")
	if err != nil {
		return nil, err
	}
	var actions []action
	if help.exit != 0 || json.Unmarshal(help.stdout, &actions) != nil {
		return nil, errors.New(string(help.stderr))
	}
	server, served := mcp.NewServer(&mcp.Implementation{Name: tool, Version: "1"}, nil), 0
	for _, a := range actions {
		var schema struct{ Type string }
		if json.Unmarshal(a.Schema, &schema) != nil || schema.Type != "object" {
			continue // the SDK would panic
		}
		served++
		server.AddTool(&mcp.Tool{Name: a.Name, Description: cmp.Or(a.Help, a.Summary), InputSchema: a.Schema}, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			r, err := call(ctx, socket, req.Params.Arguments, tool, a.Name, "-")
			if err != nil {
				r = reply{exit: 125, stderr: fmt.Appendf(nil, "%v; the call may have been carried out, so check before you repeat it", err)}
			}
			return r.result(), nil
		})
	}
	if served == 0 {
		return nil, fmt.Errorf("%s is not an MCP server; see `tools %[1]s --help`", tool)
	}
	return server, nil
}

// reply is what the `tools` command would print and write.
type reply struct {
	stdout, stderr []byte
	files          []file
	exit           byte
}

type file struct {
	path string
	data []byte
}

// result saves the files where the text says they are, and shows the model those that are pictures.
func (r reply) result() *mcp.CallToolResult {
	text := string(r.stdout)
	if r.exit != 0 {
		text += string(r.stderr)
	}
	result := &mcp.CallToolResult{IsError: r.exit != 0, Content: []mcp.Content{&mcp.TextContent{Text: text}}}
	for _, f := range r.files {
		if err := os.WriteFile(f.path, f.data, 0o666); err != nil {
			result.Content = append(result.Content, &mcp.TextContent{Text: "the file was not saved: " + err.Error()})
		}
		if kind := http.DetectContentType(f.data); strings.HasPrefix(kind, "image/") {
			result.Content = append(result.Content, &mcp.ImageContent{Data: f.data, MIMEType: kind})
		}
	}
	return result
}

// call hangs up when ctx ends, which withdraws a question that waits for the user.
func call(ctx context.Context, socket string, input []byte, words ...string) (r reply, _ error) {
	host, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return r, err
	}
	defer host.Close()
	defer context.AfterFunc(ctx, func() { _ = host.Close() })()
	_, _ = host.Write(toolcall.Append(nil, toolcall.Words, []byte(strings.Join(words, "\x00")+"\x00"))) // the next read fails too
	for path := ""; ; {
		kind, payload, err := readFrame(host)
		if err != nil {
			return r, fmt.Errorf("lost the host: %w", err)
		}
		switch kind {
		case toolcall.ReadInput:
			_, _ = host.Write(toolcall.Append(nil, toolcall.Input, input[:min(len(input), toolcall.MaxRequest+1)]))
		case toolcall.Stdout:
			r.stdout = append(r.stdout, payload...)
		case toolcall.Stderr:
			r.stderr = payload // any before the last are notes on the wait, which is over
		case toolcall.Path:
			path = string(payload)
		case toolcall.File:
			r.files = append(r.files, file{path, payload})
		case toolcall.Exit:
			r.exit = payload[0]
			return r, nil
		}
	}
}

func readFrame(from io.Reader) (toolcall.Kind, []byte, error) {
	header := make([]byte, toolcall.HeaderSize)
	if _, err := io.ReadFull(from, header); err != nil {
		return 0, nil, err
	}
	kind, size := toolcall.Header(header)
	payload := make([]byte, size)
	_, err := io.ReadFull(from, payload)
	return kind, payload, err
}
