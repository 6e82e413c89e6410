package spec

import (
	"fmt"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/policy"
)

// Browser is what a sandbox may do with browsers.
type Browser struct {
	// Source is the name of the file that says so.
	Source string `json:"source"`
	// Policy is the browsers' own. They have nothing of the sandbox's.
	Policy policy.Policy `json:"policy"`
	// Identities may be loaded, and Write saved too.
	Identities []string `json:"identities,omitempty"`
	Write      []string `json:"write,omitempty"`
	// Rules.Secrets may be filled into any field, and the sandbox's own into password fields.
	Rules ToolRules `json:"rules"`
}

// Hosts lists, for people, what g allows.
func (g Browser) Hosts() (hosts []string) {
	if g.Policy.Mode == policy.Open {
		hosts = append(hosts, "the public internet")
	}
	for _, rule := range g.Policy.Rules {
		if !rule.Deny {
			hosts = append(hosts, rule.Host.String())
		}
	}
	return hosts
}

// CheckIdentity says what is wrong with the name of a browser identity, if anything.
func CheckIdentity(name string) error {
	const first = "abcdefghijklmnopqrstuvwxyz0123456789"
	if name == "" || len(name) > 64 || !strings.Contains(first, name[:1]) || strings.Trim(name, first+"-_.") != "" {
		return hint.With(fmt.Errorf("%.80q cannot name an identity", name), "use up to 64 lower-case letters, digits, '-', '_' and '.', as in work")
	}
	return nil
}
