package main

import (
	"context"
	"fmt"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

func (b *bench) mcp(ctx context.Context) {
	b.sandbox("up")
	client := sdk.NewClient(&sdk.Implementation{Name: "bench"}, nil)
	session, err := client.Connect(ctx, &sdk.CommandTransport{Command: b.command("mcp")}, nil)
	if !b.ok(err) {
		return
	}
	defer session.Close()
	call := func(tool, argument, value string) measure {
		return func() time.Duration {
			start := time.Now()
			result, err := session.CallTool(ctx, &sdk.CallToolParams{Name: tool, Arguments: map[string]string{argument: value}})
			if b.ok(err) && result.IsError {
				b.err = fmt.Errorf("%s: %s", tool, result.Content[0].(*sdk.TextContent).Text)
			}
			return time.Since(start)
		}
	}
	took := medians(b.scaled(30), b.timed("exec", "--", "bash", "-c", "true"), call("run", "command", "true"), call("read_file", "path", "/etc/passwd"))
	b.ratio("MCP `run` of `true`", took[1], "`exec -- bash -c true`", took[0], 1)
	b.ratio("MCP `read_file`", took[2], "`exec -- bash -c true`", took[0], 5)
}
