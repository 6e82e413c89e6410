package config

import (
	"cmp"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
)

// Browser is the [browser] table.
type Browser struct {
	Network
	Identities []string `toml:"identities"`
	Write      []string `toml:"write"`
	ToolRules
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
	g.Policy = policy.Policy{Mode: cmp.Or(policy.Mode(b.Mode), policy.Allowlist), Rules: b.Rules()}
	return g
}

// checkBrowser returns the first mistake in [browser], with its line in data.
func (f File) checkBrowser(data []byte) error {
	b := f.Browser
	_, err := b.Parse()
	b.check(func(key string, mistake error) {
		if mistake != nil {
			err = cmp.Or[error](err, keyError{key, mistake})
		}
	})
	for key, names := range map[string][]string{"identities": b.Identities, "write": b.Write} {
		for _, name := range names {
			if mistake := spec.CheckIdentity(name); mistake != nil {
				err = cmp.Or[error](err, keyError{key, mistake})
			}
		}
	}
	if len(b.Allow) == 0 && !slices.Contains([]policy.Mode{policy.Open, policy.None}, policy.Mode(b.Mode)) && f.BrowserGrant() != nil {
		err = cmp.Or(err, badKey("allow", `name its hosts, as in allow = ["example.com"], or set mode = "open"`, "the browser could reach nothing"))
	}
	return f.locate(data, "browser", err)
}
