package config

import (
	"cmp"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
)

// Browser is the [browser] table.
type Browser struct {
	Mode       string   `toml:"mode"`
	Allow      []Host   `toml:"allow"`
	Deny       []Host   `toml:"deny"` // beats Allow
	Identities []string `toml:"identities"`
	Write      []string `toml:"write"`
	ToolRules
}

// Host is a pattern of hosts. It keeps its error, since the decoder does not always add the line.
type Host struct {
	policy.Pattern
	err error
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *Host) UnmarshalText(text []byte) error {
	h.Pattern, h.err = policy.ParsePattern(string(text))
	return nil
}

// BrowserGrant returns nil for a file without that table. One whose mode is
// "none" grants nothing, and is how a project turns the user's off.
func (f File) BrowserGrant() *spec.Browser {
	b := f.Browser
	if reflect.ValueOf(b).IsZero() {
		return nil
	}
	g := &spec.Browser{Source: filepath.Base(f.Path), Identities: b.Identities, Write: b.Write}
	g.Rules, _ = b.Parse() // which checkBrowser has tried
	g.Policy = policy.Policy{Mode: cmp.Or(policy.Mode(b.Mode), policy.Allowlist)}
	for i, host := range slices.Concat(b.Allow, b.Deny) {
		g.Policy.Rules = append(g.Policy.Rules, policy.Rule{Host: host.Pattern, Deny: i >= len(b.Allow)})
	}
	return g
}

// checkBrowser returns the first mistake in [browser], with its line in data.
func (f File) checkBrowser(data []byte) error {
	b := f.Browser
	_, err := b.Parse()
	note := func(key string, mistake error) {
		if mistake != nil && err == nil {
			err = keyError{key, mistake}
		}
	}
	if b.Mode != "" && !slices.Contains(browserModes, b.Mode) {
		note("mode", hint.With(fmt.Errorf("unknown mode %q", b.Mode), "use one of %s", strings.Join(browserModes, ", ")))
	}
	for _, host := range b.Allow {
		note("allow", cmp.Or(host.err, host.CheckAllowable()))
	}
	for _, host := range b.Deny {
		note("deny", host.err)
	}
	for key, names := range map[string][]string{"identities": b.Identities, "write": b.Write} {
		for _, name := range names {
			note(key, spec.CheckIdentity(name))
		}
	}
	if len(b.Allow) == 0 && !slices.Contains([]policy.Mode{policy.Open, policy.None}, policy.Mode(b.Mode)) && f.BrowserGrant() != nil {
		err = cmp.Or(err, badKey("allow", `name its hosts, as in allow = ["example.com"], or set mode = "open"`, "the browser could reach nothing"))
	}
	return f.locate(data, "browser", err)
}

// browserModes lack policy.Ask, since a page makes too many connections to ask about.
var browserModes = []string{string(policy.Allowlist), string(policy.Open), string(policy.None)}
