package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
)

// Tool is a [tools.NAME] table.
type Tool struct {
	Description string `toml:"description"`

	Command []string          `toml:"command"`
	Files   []string          `toml:"files"`
	Dir     string            `toml:"dir"`
	Env     map[string]string `toml:"env"`
	Stdin   bool              `toml:"stdin"`

	URL     string            `toml:"url"`
	Headers map[string]string `toml:"headers"`

	MCP bool `toml:"mcp"`
	ToolRules

	content []projectFile `toml:"-"`
}

// ToolRules are the keys that narrow any tool, one that is built in too.
type ToolRules struct {
	Actions    []string `toml:"actions"`
	Ask        bool     `toml:"ask"`
	AskFor     []string `toml:"ask_for"`
	AskTimeout string   `toml:"ask_timeout"`
	Timeout    string   `toml:"timeout"`
	MaxOutput  string   `toml:"max_output"`
	Rate       string   `toml:"rate"`
	Secrets    []string `toml:"secrets"`
}

func badKey(key, next, format string, args ...any) error {
	return keyError{key, hint.With(fmt.Errorf(format, args...), "%s", next)}
}

// locate gives a mistake in a table its line in data.
func (f File) locate(data []byte, table string, err error) error {
	if err == nil {
		return nil
	}
	bad, _ := errors.AsType[keyError](err)
	return fmt.Errorf("%s:%d: [%s]: %w", f.Path, cmp.Or(lineOf(data, table+"."+bad.key), lineOf(data, table), 1), table, err)
}

// Parse returns the rules, or the first mistake in them.
func (r ToolRules) Parse() (rules spec.ToolRules, err error) {
	rules = spec.ToolRules{Only: r.Actions, Ask: r.AskFor, Secrets: r.Secrets}
	if r.Ask {
		rules.Ask = []string{"*"}
	}
	if r.Actions != nil && len(r.Actions) == 0 {
		return rules, badKey("actions", "name some, or remove the key to grant them all", "actions is empty")
	}
	for key, patterns := range map[string][]string{"actions": r.Actions, "ask_for": r.AskFor} {
		for _, pattern := range patterns {
			if _, err := path.Match(pattern, ""); err != nil {
				return rules, badKey(key, `write a name, or a pattern such as "list_*"`, "%q is not a pattern", pattern)
			}
		}
	}
	for _, name := range r.Secrets {
		if err := spec.CheckSecretName(name); err != nil {
			return rules, keyError{"secrets", err}
		}
	}
	duration := func(key, text string) time.Duration {
		d, _ := time.ParseDuration(text)
		if text != "" && d <= 0 {
			err = badKey(key, fmt.Sprintf(`write it as in %s = "90s"`, key), "%q is not a duration", text)
		}
		return d
	}
	rules.Timeout, rules.AskTimeout = duration("timeout", r.Timeout), duration("ask_timeout", r.AskTimeout)
	if size, _ := spec.ParseSize(r.MaxOutput); r.MaxOutput != "" {
		if rules.MaxOutput = int(size); size == 0 || size > spec.MaxToolOutput {
			return rules, badKey("max_output", `write it as in max_output = "4M"`, "%q is not a size of at most %v", r.MaxOutput, spec.Size(spec.MaxToolOutput))
		}
	}
	if count, unit, _ := strings.Cut(r.Rate, "/"); r.Rate != "" {
		rules.Calls, _ = strconv.Atoi(count)
		rules.Per = map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour}[unit]
		if rules.Calls < 1 || rules.Per == 0 {
			return rules, badKey("rate", `write it as in rate = "10/m", with s, m, h or d`, "%q is not a rate", r.Rate)
		}
	}
	return rules, err
}

// checkTools returns the first mistake in [tools], and reads the project's files that they run.
func (f File) checkTools(data []byte) error {
	for _, name := range slices.Sorted(maps.Keys(f.Tools)) {
		t := f.Tools[name]
		err := cmp.Or(checkToolName(name), t.check())
		if err == nil && !f.isUsers() {
			t.content, err = f.readContent(t)
			f.Tools[name] = t
		}
		if err != nil {
			return f.locate(data, "tools."+name, err)
		}
	}
	return nil
}

func checkToolName(name string) error {
	const first = "abcdefghijklmnopqrstuvwxyz0123456789"
	switch {
	case slices.Contains(spec.ReservedToolNames, name):
		return hint.With(fmt.Errorf("%s is built in", name), "choose a name other than %s", strings.Join(spec.ReservedToolNames, ", "))
	case name == "" || len(name) > 32 || !strings.Contains(first, name[:1]) || strings.Trim(name, first+"-_") != "":
		return hint.With(errors.New("that cannot name a tool"), "use up to 32 lower-case letters, digits, '-' and '_'")
	}
	return nil
}

func (t Tool) check() error {
	if _, err := t.Parse(); err != nil {
		return err
	}
	isProgram := len(t.Command) > 0 && t.Command[0] != ""
	switch {
	case isProgram == (t.URL != ""):
		return badKey("url", `give it one, as in command = ["./scripts/deploy"] or url = "https://api.example.com"`, "a tool has either a command or a url")
	case isProgram && t.Headers != nil:
		return badKey("headers", "remove them, or use env", "a command takes no headers")
	case !isProgram && (t.Files != nil || t.Dir != "" || t.Env != nil || t.Stdin):
		return badKey("url", "remove them", "a url takes no files, dir, env or stdin")
	case t.MCP && t.Stdin:
		return badKey("stdin", "remove it", "an MCP server's standard input is the protocol's")
	}
	for name := range t.Env {
		if err := spec.CheckVariable(name); err != nil {
			return keyError{"env", err}
		}
	}
	for key, table := range map[string]map[string]string{"env": t.Env, "headers": t.Headers} {
		for _, value := range table {
			for _, part := range strings.Split(value, "${")[1:] {
				if name, _, _ := strings.Cut(part, "}"); name != spec.ProjectVariable && !slices.Contains(t.Secrets, name) {
					return badKey(key, fmt.Sprintf("add secrets = [%q]", name), "${%s} is not one of its secrets", name)
				}
			}
		}
	}
	if isProgram {
		return nil
	}
	return t.checkURL()
}

func (t Tool) checkURL() error {
	if u, err := url.Parse(t.URL); err != nil || u.Hostname() == "" || u.User != nil || u.Scheme != "https" && u.Scheme != "http" || strings.Contains(t.URL, "${") {
		return badKey("url", "begin it with https://, and put a key in secrets", "that is not a plain http or https URL")
	}
	headers := t.headers()
	for name, value := range headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return badKey("headers", "correct its name or its value", "%q cannot be sent as a header", name)
		}
	}
	for _, name := range t.Secrets {
		if !strings.Contains(strings.Join(slices.Collect(maps.Values(headers)), "\n"), "${"+name+"}") {
			return badKey("secrets", fmt.Sprintf(`say which, as in headers = { X-Api-Key = "${%s}" }`, name), "no header has the secret %s", name)
		}
	}
	for key, names := range map[string][]string{"actions": t.Actions, "ask_for": t.AskFor} {
		for _, name := range names {
			if !t.MCP && !slices.Contains(spec.HTTPActions, name) {
				return badKey(key, "use any of "+strings.Join(spec.HTTPActions, ", "), "a url has no action %q", name)
			}
		}
	}
	return nil
}

// headers adds the tool's only secret as a bearer token, unless a header already uses it.
func (t Tool) headers() map[string]string {
	if t.URL == "" || len(t.Secrets) != 1 {
		return t.Headers
	}
	headers := map[string]string{"Authorization": "Bearer ${" + t.Secrets[0] + "}"}
	for name, value := range t.Headers {
		if strings.Contains(value, "${"+t.Secrets[0]+"}") || strings.EqualFold(name, "Authorization") {
			return t.Headers
		}
		headers[name] = value
	}
	return headers
}

// ToolSpecs returns the tools of f, by name. A project's run in private copies
// of their files as they were when f was read, and found to be trusted.
func (f File) ToolSpecs() (specs []spec.Tool, err error) {
	for _, name := range slices.Sorted(maps.Keys(f.Tools)) {
		t := f.Tools[name]
		tool := spec.Tool{
			Name: name, Description: t.Description, Source: filepath.Base(f.Path),
			URL: t.URL, MCP: t.MCP, Stdin: t.Stdin, Env: t.Env, Headers: t.headers(),
		}
		if tool.Rules, err = t.Parse(); err == nil && t.URL == "" {
			err = f.placeProgram(&tool, t)
		}
		if err != nil {
			return nil, fmt.Errorf("the tool %s: %w", name, err)
		}
		specs = append(specs, tool)
	}
	return specs, nil
}
