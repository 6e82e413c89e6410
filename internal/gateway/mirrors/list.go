package mirrors

import (
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/policy"
)

// Mirror is one URL that a tool downloads from.
type Mirror struct {
	// Tool is empty for a URL that only supplies its tokens.
	Tool   string
	URL    *url.URL
	Target policy.Target

	tokens       []string
	isUnverified bool
}

// RuleFor returns the rule that allows downloads from t for the sake of m.
func (m Mirror) RuleFor(t policy.Target) policy.Rule {
	return policy.Rule{Host: t.Pattern(), ReadOnly: true, Source: m.Tool + "'s mirror"}
}

// TargetOf returns the server of an http or https URL.
func TargetOf(u *url.URL) (policy.Target, bool) {
	host, err := policy.ParsePattern(net.JoinHostPort(u.Hostname(), port(u)))
	ok := err == nil && !strings.Contains(u.Host, "*") && (u.Scheme == "http" || u.Scheme == "https")
	return policy.Target{Name: host.Name, Addr: host.Prefix.Addr(), Port: host.Port}, ok
}

// List is what the gateway knows of mirrors beyond their rules.
type List []Mirror

// At returns the mirrors that t serves under a scheme.
func (l List) At(scheme string, t policy.Target) (found List) {
	for _, m := range l {
		if m.Target == t && m.URL.Scheme == scheme {
			found = append(found, m)
		}
	}
	return found
}

// IsUnverified reports whether the user has told a tool not to check the certificate of one of the mirrors.
func (l List) IsUnverified() bool {
	return slices.ContainsFunc(l, func(m Mirror) bool { return m.isUnverified })
}

// auditPaths are where npm, pnpm and yarn ask a registry for advisories, with a POST that stores nothing.
var auditPaths = []string{"/-/npm/v1/security/advisories/bulk", "/-/npm/v1/security/audits", "/-/npm/v1/security/audits/quick"}

// IsAudit reports whether an escaped path is the audit service of one of the mirrors.
func (l List) IsAudit(path string) bool {
	return slices.ContainsFunc(l, func(m Mirror) bool {
		rest, isBelow := strings.CutPrefix(path, strings.TrimSuffix(m.URL.EscapedPath(), "/"))
		return (m.Tool == "npm" || m.Tool == "yarn") && isBelow && slices.Contains(auditPaths, rest)
	})
}
