package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
)

// Network is the [network] table.
type Network struct {
	Mode  string      `toml:"mode"`
	Allow []HostValue `toml:"allow"`
	Deny  []HostValue `toml:"deny"` // beats Allow
}

// AWS is the [aws] table.
type AWS struct {
	Role   string `toml:"role"`
	Prefix string `toml:"prefix"` // s3://bucket/prefix
}

// HostValue is a pattern of hosts. Like SizeValue, it keeps its error for later.
type HostValue struct {
	policy.Pattern
	err error
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (v *HostValue) UnmarshalText(text []byte) error {
	v.Pattern, v.err = policy.ParsePattern(string(text))
	return nil
}

// PortValue is a port to publish, as text or a number.
type PortValue struct {
	spec.Port
	err error
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (v *PortValue) UnmarshalText(text []byte) error {
	v.Port, v.err = spec.ParsePort(string(text))
	return nil
}

// checkNetwork returns the first mistake in those keys, with its line in data.
func (f File) checkNetwork(data []byte) (first error) {
	note := func(key string, err error) {
		if first == nil && err != nil {
			first = fmt.Errorf("%s:%d: %w", f.Path, lineOf(data, key), err)
		}
	}
	f.Network.check(func(key string, err error) { note("network."+key, err) })
	for _, port := range f.Ports {
		note("ports", port.err)
	}
	return first
}

// check calls note for each key, with its mistake if it has one.
func (n Network) check(note func(key string, err error)) {
	if mode := n.Mode; mode != "" && !slices.Contains(policy.Modes, mode) {
		note("mode", hint.With(fmt.Errorf("unknown mode %q", mode), "use one of %s", strings.Join(policy.Modes, ", ")))
	}
	for _, host := range n.Allow {
		note("allow", host.err)
		note("allow", host.CheckAllowable())
	}
	for _, host := range n.Deny {
		note("deny", host.err)
	}
}

// Rules returns n's lists in the order in which they count.
func (n Network) Rules() (rules []policy.Rule) {
	for _, host := range n.Allow {
		rules = append(rules, policy.Rule{Host: host.Pattern})
	}
	for _, host := range n.Deny {
		rules = append(rules, policy.Rule{Host: host.Pattern, Deny: true})
	}
	return rules
}
