package spec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/policy"
)

// Secret is a value that a guest may use at some hosts, and never see.
type Secret struct {
	Name  string           `json:"name"`
	Value string           `json:"value"`
	Hosts []policy.Pattern `json:"hosts"`
	// InQuery lets the value go into query strings as well as headers.
	InQuery bool `json:"in_query,omitempty"`
}

// Rules returns the network rules that let a guest reach the hosts of s. A host
// without a port means HTTPS.
func (s Secret) Rules() (rules []policy.Rule) {
	for _, host := range s.Hosts {
		host.Port = cmp.Or(host.Port, 443)
		rules = append(rules, policy.Rule{Host: host, Source: "the secret " + s.Name})
	}
	return rules
}

// IsFor reports whether the value may be sent to a target.
func (s Secret) IsFor(to policy.Target) bool {
	return to.Name != "" && slices.ContainsFunc(s.Rules(), func(rule policy.Rule) bool { return rule.Host.Matches(to) })
}

// IsForName is IsFor on any port.
func (s Secret) IsForName(name string) bool {
	return name != "" && slices.ContainsFunc(s.Hosts, func(host policy.Pattern) bool { return host.Matches(policy.Target{Name: name, Port: host.Port}) })
}

const maxVariableLength = 128

// CheckSecretName says what is wrong with a secret's name, if anything. The name is
// that of a variable in the guest, so it cannot be one that the guest needs.
func CheckSecretName(name string) error {
	if err := CheckVariable(name); err != nil {
		return err
	}
	if isReserved(name) {
		return hint.With(fmt.Errorf("%s cannot name a secret, since programs in the guest need that variable", name),
			"use the name that your client reads, such as GITHUB_TOKEN")
	}
	return nil
}

// CheckVariable says what is wrong with the name of an environment variable,
// if anything. It does not repeat the name, which may be a misplaced value.
func CheckVariable(name string) error {
	isForeign := func(r rune) bool { return r != '_' && !isAlphanumeric(r) }
	if name == "" || len(name) > maxVariableLength || isDigit(rune(name[0])) || strings.ContainsFunc(name, isForeign) {
		return hint.With(errors.New("that is not the name of an environment variable"),
			"use up to %d letters, digits and '_', not beginning with a digit, as in GITHUB_TOKEN", maxVariableLength)
	}
	return nil
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func isAlphanumeric(r rune) bool { return isDigit(r) || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' }

func isReserved(name string) bool {
	names := []string{
		"_", "BASH_ENV", "DISPLAY", "ENV", "HOME", "HOSTNAME", "IFS", "LANG", "LOGNAME", "OLDPWD", "PATH", "PS1", "PWD",
		"SHELL", "TERM", "TMPDIR", "TZ", "USER",
		"AWS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR", "SSL_CERT_FILE",
	}
	prefixes := []string{"AWS_CONTAINER_", "LC_", "LD_", "SANDBOX_", "XDG_"}
	return slices.Contains(names, name) || slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(name, p) })
}
