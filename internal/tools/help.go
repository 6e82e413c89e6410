package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/spec"
)

const overview = `tools runs, on the user's machine, what they have granted to this sandbox. The
keys that a tool needs stay there, and every call is logged.

Usage:
  tools NAME --help                 what it can do
  tools NAME ACTION --help          the flags of an action
  tools NAME ACTION --flag value ...
  tools NAME ACTION - < args.json   with "-", flags as JSON on standard input:
                                    {"flag": "value"}
  tools --async NAME ...            print an ID, for "tools async wait ID"
  tools --mcp NAME                  serve a tool that is an MCP server on stdio

Granted:
%s
A call that asks first waits until the user approves it on the host. Tell them
the command that it prints, or use --async and go on meanwhile.

Exit status: 0 done; 1 the tool failed (a command gives its own status); 2 wrong
arguments; 122 done, but the output was cut; 123 over a limit, so try later;
124 timed out; 125 broken off; 126 not granted or approved; 127 no such tool.
After 124 or 125 the call may have taken effect: check before you repeat it.
`

// described is the JSON of a namespace or an action in `tools help --json`.
type described struct {
	Name    string  `json:"name"`
	Summary string  `json:"summary"`
	Help    string  `json:"help,omitempty"`
	Asks    bool    `json:"asks,omitempty"`
	Params  []Param `json:"params,omitempty"`
	// Schema is that of an MCP server's tool.
	Schema json.RawMessage `json:"input_schema,omitempty"`
}

// helpReply answers `tools help [NAME [ACTION]] [--json]`, and its other spellings.
func (b *Broker) helpReply(ctx context.Context, words []string) (Reply, error) {
	asJSON := slices.Contains(words, "--json")
	if len(words) > 0 && words[0] == "help" {
		words = words[1:]
	}
	words = slices.DeleteFunc(slices.Clone(words), func(word string) bool { return isHelp(word) || word == "--json" })
	text, list, err := b.describe(ctx, words)
	if asJSON {
		text = string(encode(list)) + "\n"
	}
	return b.masker.reply(Result{Text: text}, nil, spec.MaxToolOutput), err
}

func (b *Broker) describe(ctx context.Context, words []string) (string, []described, error) {
	list := []described{}
	if len(words) == 0 {
		for _, g := range b.granted() {
			if !slices.ContainsFunc(list, func(d described) bool { return d.Name == g.Namespace.Name }) {
				list = append(list, described{Name: g.Namespace.Name, Summary: g.Namespace.Summary, Asks: slices.Contains(g.Ask, "*")})
			}
		}
		return fmt.Sprintf(overview, table(list)), list, nil
	}
	offers, err := b.offers(ctx, words[0])
	if err != nil {
		return "", nil, err
	}
	offers = slices.DeleteFunc(offers, func(o offer) bool { return !o.action.verbatim && !o.grant.Allows(o.action.Name) })
	switch {
	case len(offers) == 0:
		return "", nil, fail(ExitRefused, "tell the user to check its `actions`", "none of the actions of %s is granted", words[0])
	case offers[0].action.verbatim:
		return offers[0].help(), []described{offers[0].described()}, nil
	case len(words) > 1:
		o, err := choose(offers, words[0], words[1])
		if err != nil {
			return "", nil, err
		}
		return o.help(), []described{o.described()}, nil
	}
	about := []string{offers[0].grant.Namespace.Summary}
	for _, o := range offers {
		if list = append(list, o.described()); !slices.Contains(about, o.grant.Namespace.Help) {
			about = append(about, o.grant.Namespace.Help)
		}
	}
	about = append(about, "Actions:\n"+table(list), "`tools "+words[0]+" ACTION --help` shows the flags of one.")
	return paragraphs(about...), list, nil
}

func (o offer) described() described {
	return described{o.action.Name, o.action.Summary, o.action.Help, o.grant.Asks(o.action.Name), o.action.Params, o.action.schema}
}

func table(list []described) string {
	var rows [][2]string
	for _, d := range list {
		if d.Asks {
			d.Summary += " (asks first)"
		}
		rows = append(rows, [2]string{d.Name, d.Summary})
	}
	return columns("  ", rows)
}

func (o offer) help() string {
	a, g := o.action, o.grant
	usage, asks := "Usage: tools "+o.name(), ""
	if g.Asks(a.Name) {
		asks = "Each call waits for the user's approval."
	}
	if a.verbatim {
		only := ""
		if usage += " [ARGS...]"; a.input {
			usage += " < INPUT"
		}
		if len(g.Only) > 0 {
			only = "The first argument must be one of: " + strings.Join(g.Only, " ")
		}
		if asks == "" && len(g.Ask) > 0 {
			asks = "These wait for the user's approval: " + strings.Join(g.Ask, " ")
		}
		return paragraphs(g.Namespace.Summary, g.Namespace.Help, usage, only, asks, "The arguments are passed on as they are. `tools "+o.name()+" -- --help` passes that on too.")
	}
	var rows [][2]string
	for _, p := range a.Params {
		switch flag := p.usage(); {
		case p.Positional && p.Required:
			usage += " " + p.label()
		case p.Positional:
			usage += " [" + p.label() + "]"
		case p.Required:
			usage += " " + flag
		}
		rows = append(rows, [2]string{p.usage(), p.explanation()})
	}
	if _, taken := a.param("out"); a.Saves != "" && !taken {
		rows = append(rows, [2]string{"--out PATH", "where to write the file, or - for standard output (default " + a.Saves + ")"})
	}
	flags := ""
	if len(rows) > 0 {
		flags = "Flags:\n" + columns("  ", rows)
	}
	if strings.HasPrefix(a.Help, strings.TrimSuffix(a.Summary, "...")) {
		a.Summary = ""
	}
	return paragraphs(a.Summary, a.Help, usage, flags, asks)
}

func (p Param) usage() string {
	if p.Kind == Boolean {
		return "--" + p.flag()
	}
	return "--" + p.flag() + " " + strings.ToUpper(string(p.Kind))
}

func (p Param) explanation() string {
	var notes []string
	if p.Required {
		notes = append(notes, "required")
	}
	if p.List {
		notes = append(notes, "repeatable")
	}
	if len(p.Choices) > 0 {
		notes = append(notes, "one of "+strings.Join(p.Choices, ", "))
	}
	if len(notes) == 0 {
		return p.Help
	}
	return strings.TrimSpace(p.Help + " (" + strings.Join(notes, "; ") + ")")
}

func columns(indent string, rows [][2]string) string {
	width := 0
	for _, row := range rows {
		width = max(width, len(row[0]))
	}
	var out strings.Builder
	for _, row := range rows {
		out.WriteString(strings.TrimRight(fmt.Sprintf("%s%-*s  %s", indent, width, row[0], strings.Join(strings.Fields(row[1]), " ")), " ") + "\n")
	}
	return out.String()
}

func paragraphs(texts ...string) string {
	var kept []string
	for _, text := range texts {
		if text = strings.TrimSpace(text); text != "" {
			kept = append(kept, text)
		}
	}
	return strings.Join(kept, "\n\n") + "\n"
}
