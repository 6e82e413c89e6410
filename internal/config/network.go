package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/gateway/policy"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/ports"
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
	ports.Port
	err error
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (v *PortValue) UnmarshalText(text []byte) error {
	v.Port, v.err = ports.Parse(string(text))
	return nil
}

// checkNetwork returns the first mistake in those keys, with its line in data.
func (f File) checkNetwork(data []byte) (first error) {
	note := func(key string, err error) {
		if first == nil && err != nil {
			first = fmt.Errorf("%s:%d: %w", f.Path, lineOf(data, key), err)
		}
	}
	if mode := f.Network.Mode; mode != "" && !slices.Contains(policy.Modes, mode) {
		note("network.mode", hint.With(fmt.Errorf("unknown mode %q", mode), "use one of %s", strings.Join(policy.Modes, ", ")))
	}
	for _, host := range f.Network.Allow {
		note("network.allow", host.err)
		note("network.allow", host.CheckAllowable())
	}
	for _, host := range f.Network.Deny {
		note("network.deny", host.err)
	}
	for _, port := range f.Ports {
		note("ports", port.err)
	}
	return first
}
