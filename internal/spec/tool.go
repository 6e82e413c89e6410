package spec

import (
	"path"
	"slices"
	"strings"
	"time"
)

// Tool is a tool that the user has declared. It is stored with the sandbox.
type Tool struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Source is the name of the file that declares it.
	Source string `json:"source"`
	// It is a program or a URL, either of which may be an MCP server.
	Command []string `json:"command,omitempty"`
	URL     string   `json:"url,omitempty"`
	MCP     bool     `json:"mcp,omitempty"`
	// Dir is where the program runs, and Copy the folder of its trusted files, if it has one.
	Dir   string `json:"dir,omitempty"`
	Copy  string `json:"copy,omitempty"`
	Stdin bool   `json:"stdin,omitempty"`
	// In the values of Env and Headers, ${NAME} is one of Rules.Secrets.
	Env     map[string]string `json:"env,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Rules   ToolRules         `json:"rules,omitzero"`
}

// Kind is "command", "http" or "mcp".
func (s Tool) Kind() string {
	switch {
	case s.MCP:
		return "mcp"
	case s.URL != "":
		return "http"
	default:
		return "command"
	}
}

// ToolRules narrow what a guest may do with a tool. A limit of zero is the default one.
type ToolRules struct {
	// Only names the actions that are granted, or is empty for all. Ask names
	// those that wait for the user. Both take the patterns of path.Match.
	Only []string `json:"only,omitempty"`
	Ask  []string `json:"ask,omitempty"`
	// Secrets names those that only these actions may use.
	Secrets []string `json:"secrets,omitempty"`
	// Timeout bounds Run, and AskTimeout the wait for the user before it.
	Timeout    time.Duration `json:"timeout_ns,omitempty"`
	AskTimeout time.Duration `json:"ask_timeout_ns,omitempty"`
	// MaxOutput bounds the text of a result, in bytes.
	MaxOutput int `json:"max_output_bytes,omitempty"`
	// Calls may begin in any span of Per.
	Calls int           `json:"calls,omitempty"`
	Per   time.Duration `json:"per_ns,omitempty"`
}

// Allows reports whether an action is granted.
func (r ToolRules) Allows(action string) bool { return len(r.Only) == 0 || matches(r.Only, action) }

// Asks reports whether an action waits for the user.
func (r ToolRules) Asks(action string) bool { return matches(r.Ask, action) }

// matches takes "*" for any word, even one with a slash.
func matches(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		ok, _ := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00"))
		return ok
	})
}

// ReservedToolNames are the names that no declared tool can have.
var ReservedToolNames = []string{"async", "browser", "help", "secret"}

// ProjectVariable is the project's directory, for a program and in its settings.
const ProjectVariable = "SANDBOX_PROJECT"

// HTTPActions are the actions of a tool that has a URL.
var HTTPActions = []string{"get", "post", "put", "patch", "delete"}

// MaxToolOutput is the highest that ToolRules.MaxOutput can be.
const MaxToolOutput = 16 << 20
