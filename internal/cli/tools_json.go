package cli

import (
	"strings"

	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/tools"
)

// grantsInfo is what a sandbox may call, under the keys of sandbox.toml. Scripts
// depend on its JSON, which therefore is not what is stored.
type grantsInfo struct {
	Tools   []toolInfo   `json:"tools"`
	Browser *browserInfo `json:"browser,omitempty"`
}

// toolsInfo is the JSON of `tools ls`.
type toolsInfo struct {
	grantsInfo
	Waiting []tools.Question `json:"waiting"`
}

type toolInfo struct {
	Name        string   `json:"name"`
	Kind        string   `json:"kind"`
	Description string   `json:"description"`
	Command     []string `json:"command,omitempty"`
	URL         string   `json:"url,omitempty"`
	rulesInfo
}

type browserInfo struct {
	Policy     policy.Policy `json:"policy"`
	Identities []string      `json:"identities"`
	Write      []string      `json:"write"`
	rulesInfo
}

type rulesInfo struct {
	Source  string   `json:"source"`
	Actions []string `json:"actions"`
	AskFor  []string `json:"ask_for"`
	Secrets []string `json:"secrets"`
}

func describeGrants(specs []spec.Tool, b *spec.Browser) grantsInfo {
	info := grantsInfo{Tools: []toolInfo{}}
	for _, s := range specs {
		info.Tools = append(info.Tools, toolInfo{s.Name, s.Kind(), s.Description, declaredCommand(s), s.URL, describeRules(s.Source, s.Rules)})
	}
	if b != nil {
		info.Browser = &browserInfo{policy.Policy{Mode: b.Policy.Mode, Rules: listOf(b.Policy.Rules)}, listOf(b.Identities), listOf(b.Write), describeRules(b.Source, b.Rules)}
	}
	return info
}

func describeRules(source string, r spec.ToolRules) rulesInfo {
	if len(r.Only) == 0 {
		r.Only = []string{"*"}
	}
	return rulesInfo{source, r.Only, listOf(r.Ask), listOf(r.Secrets)}
}

// declaredCommand names a tool's files as they are in the project, and not in their private copy.
func declaredCommand(s spec.Tool) (words []string) {
	for _, word := range s.Command {
		if s.Copy != "" {
			word = strings.ReplaceAll(word, s.Copy, ".")
		}
		words = append(words, word)
	}
	return words
}
