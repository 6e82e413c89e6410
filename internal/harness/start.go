package harness

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
)

// ByPreference lists the built-in presets, in the order in which one is chosen for a user who has named none.
var ByPreference = []string{"claude", "codex", "gemini", "opencode", "copilot", "aider"}

// These stand for the prompt, and for the name of a tool, in an argument.
const promptWord, nameWord = "{prompt}", "{name}"

// Start has the arguments with which `sandbox agent` runs a harness.
type Start struct {
	// Always come first. They turn permission prompts off.
	Always []string `toml:"always"`
	// MCPServer follow for each tool that is an MCP server, with nameWord for its name.
	MCPServer []string `toml:"mcp_server"`
	// Prompted begin a conversation on a terminal, and Unattended work on a prompt and end.
	Prompted   []string `toml:"prompted"`
	Unattended []string `toml:"unattended"`
}

// Arguments returns the command line that starts the harness. Only an attended one can do without a prompt.
func (p Preset) Arguments(prompt string, isUnattended bool, mcpServers ...string) ([]string, error) {
	args := append([]string{p.Command}, p.Start.Always...)
	for _, name := range mcpServers {
		for _, arg := range p.Start.MCPServer {
			args = append(args, strings.ReplaceAll(arg, nameWord, name))
		}
	}
	key, more := "prompted", p.Start.Prompted
	if isUnattended {
		key, more = "unattended", p.Start.Unattended
	} else if prompt == "" {
		return args, nil
	}
	if !slices.ContainsFunc(more, func(arg string) bool { return strings.Contains(arg, promptWord) }) {
		err := fmt.Errorf("the preset %s has no start.%s that takes a %s", p.Name, key, promptWord)
		return nil, hint.With(err, "add that to the preset, or run `sandbox agent` without a prompt and type it")
	}
	for _, arg := range more {
		args = append(args, strings.ReplaceAll(arg, promptWord, prompt))
	}
	return args, nil
}

// SecretFor returns the one of p.Secrets that a key belongs in.
func (p Preset) SecretFor(key string) string {
	for _, name := range p.Secrets {
		if prefix := p.KeyPrefixes[name]; prefix != "" && strings.HasPrefix(strings.TrimSpace(key), prefix) {
			return name
		}
	}
	return p.Secrets[0]
}

// HostNames returns p.Hosts as text.
func (p Preset) HostNames() (names []string) {
	for _, host := range p.Hosts {
		names = append(names, host.String())
	}
	return names
}
