package memory

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/sandbox/sandbox/internal/durable"
	"github.com/sandbox/sandbox/internal/git"
)

// Mark says which sandbox and agent a commit came from. The host stores it as the
// commit's author, so it reaches every clone, shows in plain git, and survives a
// rewrite of history. Scripts depend on its JSON.
type Mark struct {
	Sandbox string `json:"sandbox"`
	Agent   string `json:"agent"`
	// MCP says that the agent ran outside the sandbox, and chose its own name.
	MCP bool `json:"mcp"`
}

const (
	mcpSuffix    = "+mcp"
	unnamedAgent = "agent"
)

// NewMark returns the mark of an agent, whose name may be empty or untrusted.
func NewMark(sandbox, agent string, mcp bool) Mark {
	const longest = 40
	words := strings.FieldsFunc(strings.ToLower(agent), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '_' && r != '.'
	})
	agent = strings.Join(words, "-")
	return Mark{sandbox, cmp.Or(agent[:min(len(agent), longest)], unnamedAgent), mcp}
}

// markOf returns the mark in an identity, or the zero Mark for a person's.
func markOf(who git.Signature) Mark {
	address, marked := strings.CutSuffix(who.Email, git.MarkDomain)
	agent, sandbox, complete := strings.Cut(address, "@")
	if !marked || !complete {
		return Mark{}
	}
	agent, mcp := strings.CutSuffix(agent, mcpSuffix)
	return Mark{sandbox, agent, mcp}
}

// IsZero reports whether there is no mark.
func (m Mark) IsZero() bool { return m == Mark{} }

// String returns the mark as AGENT@SANDBOX, or as AGENT+mcp@SANDBOX.
func (m Mark) String() string {
	if m.MCP {
		return m.Agent + mcpSuffix + "@" + m.Sandbox
	}
	return m.Agent + "@" + m.Sandbox
}

// Identity returns the git author for the mark, or the zero Identity for the zero Mark.
func (m Mark) Identity() git.Identity {
	if m.IsZero() {
		return git.Identity{}
	}
	return git.Identity{Name: m.String(), Email: m.String() + git.MarkDomain}
}

// stamp makes m the author and the committer of c, and reports whether c must be
// rewritten. Extra headers also require that, since git would show a second author header.
func (m Mark) stamp(c *git.Commit) (changed bool) {
	who := m.Identity()
	changed = c.Author.Identity != who || c.Committer.Identity != who || c.HasOtherHeaders
	c.Author.Identity, c.Committer.Identity = who, who
	return changed
}

// isBy reports whether name matches an author: the sandbox, the agent or the whole
// of its mark, or the name or email of an author without a mark.
func isBy(author git.Signature, name string) bool {
	m := markOf(author)
	if m.IsZero() {
		return name == author.Name || name == author.Email
	}
	return name == m.Sandbox || name == m.Agent || name == m.String()
}

// SetAuthor sets the author of future commits in a guest's clone, unless the guest's
// user has configured another. [Vault.Admit] need not copy a commit that already has
// the right mark, so the commit keeps its ID and git in the guest is not disturbed.
func (v *Vault) SetAuthor(who git.Identity) error {
	file := filepath.Join(v.Dir, ".git", "config")
	settings, err := os.ReadFile(file)
	if err != nil || who == (git.Identity{}) {
		return err
	}
	ours := regexp.MustCompile(`\tname = .*\n\temail = .*sandbox\.invalid\n`)
	signed := ours.ReplaceAllLiteral(settings, []byte("\tname = "+who.Name+"\n\temail = "+who.Email+"\n"))
	if bytes.Equal(signed, settings) {
		return nil
	}
	return durable.WriteFile(file, signed, 0o644)
}
