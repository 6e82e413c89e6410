package mcp

import (
	"encoding/json"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// Launch is how a client starts the server.
type Launch struct {
	Command string            `json:"command" toml:"command"`
	Args    []string          `json:"args" toml:"args"`
	Env     map[string]string `json:"env" toml:"env,inline"`
}

// Client is a program that can be given a Launch.
type Client struct {
	Name string
	// File is where its settings are.
	File string

	// key holds its servers in JSON, and kind is their "type" if it wants one.
	key, kind string
}

// Clients lists those whose settings are known.
func Clients() []Client {
	return []Client{
		{"claude-code", ".mcp.json in the project", "mcpServers", "stdio"},
		{"claude-desktop", "claude_desktop_config.json, which Settings > Developer opens", "mcpServers", ""},
		{"cursor", ".cursor/mcp.json in the project, or ~/.cursor/mcp.json", "mcpServers", "stdio"},
		{"vscode", ".vscode/mcp.json in the project", "servers", "stdio"},
		{Name: "codex", File: "~/.codex/config.toml, or .codex/config.toml in the project"},
	}
}

// Settings returns what belongs in c.File.
func (c Client) Settings(l Launch) (string, error) {
	var text strings.Builder
	if c.key == "" {
		// Codex gives a call a minute unless it is told otherwise.
		type server struct {
			Launch
			Timeout int `toml:"tool_timeout_sec"`
		}
		text.WriteString("[mcp_servers.sandbox]\n")
		err := toml.NewEncoder(&text).Encode(server{l, 2 * maxWait})
		return text.String(), err
	}
	type server struct {
		Kind string `json:"type,omitempty"`
		Launch
	}
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(map[string]map[string]server{c.key: {"sandbox": {c.kind, l}}})
	return text.String(), err
}
