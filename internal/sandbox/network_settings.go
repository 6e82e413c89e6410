package sandbox

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
)

// Network is what a sandbox may reach, and be reached at. None of it needs a
// reboot. Its lists add up, from the file to the latest flag.
type Network struct {
	Mode    policy.Mode         `json:"mode,omitempty"`
	Rules   []policy.Rule       `json:"rules,omitempty"`
	Ports   []Choice[spec.Port] `json:"ports,omitempty"`
	Secrets []Choice[string]    `json:"secrets,omitempty"`
	// Role is nil if not set, and the zero Role for none.
	Role *spec.Role `json:"aws_role,omitempty"`
}

// Choice adds a value to a list, or takes back what an older layer added.
type Choice[T comparable] struct {
	Value  T      `json:"value"`
	Off    bool   `json:"off,omitempty"`
	Source string `json:"source,omitempty"`
}

func choose[T comparable](older, newer []Choice[T], clash func(T, T) bool) (all []Choice[T]) {
	for _, c := range slices.Concat(older, newer) {
		all = append(slices.DeleteFunc(all, func(old Choice[T]) bool { return !old.Off && clash(old.Value, c.Value) || old.Value == c.Value }), c)
	}
	return all
}

func values[T comparable](choices []Choice[T]) (on []T) {
	for _, c := range choices {
		if !c.Off {
			on = append(on, c.Value)
		}
	}
	return on
}

func (n Network) over(older Network) Network {
	return Network{
		Mode:    cmp.Or(n.Mode, older.Mode),
		Rules:   policy.Merge(older.Rules, n.Rules),
		Ports:   choose(older.Ports, n.Ports, spec.Port.Clashes),
		Secrets: choose(older.Secrets, n.Secrets, func(a, b string) bool { return a == b }),
		Role:    cmp.Or(n.Role, older.Role),
	}
}

// layNetwork puts n on top of r's, and keeps only what is then in force.
func (r *Resolved) layNetwork(n Network, source string) {
	n.Rules = slices.Clone(n.Rules)
	for i := range n.Rules {
		n.Rules[i].Source = source
	}
	n.Ports, n.Secrets = from(n.Ports, source), from(n.Secrets, source)
	r.Network = n.over(r.Network)
	r.Network.Ports, r.Network.Secrets = inForce(r.Network.Ports), inForce(r.Network.Secrets)
	if n.Mode != "" {
		r.Sources.Network = source
	}
	if n.Role != nil {
		r.Sources.Role = source
	}
	if r.Network.role() == (spec.Role{}) {
		r.Network.Role, r.Sources.Role = nil, ""
	}
}

func from[T comparable](choices []Choice[T], source string) (marked []Choice[T]) {
	for _, c := range choices {
		marked = append(marked, Choice[T]{c.Value, c.Off, source})
	}
	return marked
}

func inForce[T comparable](choices []Choice[T]) (on []Choice[T]) {
	for _, c := range choices {
		if !c.Off {
			on = append(on, c)
		}
	}
	return on
}

func (n Network) role() spec.Role { return *cmp.Or(n.Role, &spec.Role{}) }

// withNetwork returns r as if flags had asked for change, without reading the project's file.
func (r record) withNetwork(change Network) record {
	r.Flags.Network = change.over(r.Flags.Network)
	r.Settings.layNetwork(change, FromFlag)
	return r
}

func networkOf(file config.File) Network {
	n := Network{Mode: policy.Mode(file.Network.Mode), Rules: file.Network.Rules()}
	for _, port := range file.Ports {
		n.Ports = append(n.Ports, Choice[spec.Port]{Value: port.Port})
	}
	for _, name := range file.Secrets {
		n.Secrets = append(n.Secrets, Choice[string]{Value: name})
	}
	if file.AWS != (config.AWS{}) {
		n.Role = &spec.Role{ARN: file.AWS.Role, S3Prefix: file.AWS.Prefix}
	}
	return n
}

func (n Network) check() error {
	if n.Mode != "" && !slices.Contains(policy.Modes, string(n.Mode)) {
		return hint.With(fmt.Errorf("there is no network mode %q", n.Mode), "use one of %s", strings.Join(policy.Modes, ", "))
	}
	for _, rule := range n.Rules {
		if err := rule.Host.CheckAllowable(); err != nil && !rule.Deny {
			return err
		}
	}
	for _, name := range values(n.Secrets) {
		if err := spec.CheckSecretName(name); err != nil {
			return err
		}
	}
	if err := spec.CheckPortCount(values(n.Ports)); err != nil {
		return hint.With(err, "publish fewer, and reach the others with `sandbox ssh`")
	}
	return n.role().Check()
}
