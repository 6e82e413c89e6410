package spec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/policy"
)

// Network is what a sandbox may reach, and where it can be reached.
type Network struct {
	Mode    policy.Mode      `json:"mode,omitempty"`
	Rules   []policy.Rule    `json:"rules,omitempty"`
	Ports   []Choice[Port]   `json:"ports,omitempty"`
	Secrets []Choice[string] `json:"secrets,omitempty"`
	// Only is as in a Policy. A client of `serve` sets it, and it goes with Rules.
	Only []policy.Pattern `json:"only,omitempty"`
	// Registries are pulled from with the host's login.
	Registries []Choice[Registry] `json:"registries,omitempty"`
	// Role is nil if it is not set, and points to the zero Role for none.
	Role *Role `json:"aws_role,omitempty"`
}

// AWSRole returns the role, which is zero if there is none.
func (n Network) AWSRole() Role { return *cmp.Or(n.Role, &Role{}) }

// ParseRules reads patterns of hosts as rules that allow or deny them.
func ParseRules(hosts []string, deny bool) (rules []policy.Rule, _ error) {
	for _, text := range hosts {
		host, err := policy.ParsePattern(text)
		if err == nil && !deny {
			err = host.CheckAllowable()
		}
		if err != nil {
			return nil, err
		}
		rules = append(rules, policy.Rule{Host: host, Deny: deny})
	}
	return rules, nil
}

// CheckDistinct refuses ports that were asked for together and cannot all be published.
func CheckDistinct(ports []Port) error {
	for i, port := range ports {
		if slices.ContainsFunc(ports[:i], func(other Port) bool { return other != port && other.Clashes(port) }) {
			return fmt.Errorf("the host's port %d is given twice", port.Host.Port())
		}
	}
	return nil
}

func normalHost(text string) string {
	host, _ := policy.ParsePattern(text)
	return host.String()
}

func normalPort(text string) string {
	port, _ := ParsePort(text)
	return port.String()
}

func checkPorts(ports []Port) error {
	return hint.With(CheckPortCount(ports), "publish fewer, and reach the others with `sandbox ssh`")
}

func checkSecretNames(names []string) (err error) {
	for _, name := range names {
		err = cmp.Or(err, CheckSecretName(name))
	}
	return err
}

func removeSecret(s *Settings, name string) error {
	s.Network.Secrets = append(s.Network.Secrets, Choice[string]{Value: name, Off: true})
	return nil
}

func parseRole(arn string) (*Role, error) {
	switch arn {
	case "":
		return nil, nil
	case "none":
		return &Role{}, nil
	default:
		return &Role{ARN: arn}, nil
	}
}

func setRolePolicy(s *Settings, text string) error {
	s.Network.Role = new(s.Network.AWSRole())
	s.Network.Role.Policy = text
	return nil
}

func setRolePrefix(s *Settings, prefix string) error {
	if prefix != "" {
		s.Network.Role = new(s.Network.AWSRole())
		s.Network.Role.S3Prefix = prefix
	}
	return nil
}

func (r Role) String() string { return strings.TrimSpace(r.ARN + " " + r.S3Prefix) }
