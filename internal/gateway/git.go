package gateway

import (
	"fmt"
	"strings"

	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
)

const (
	sshPort = 22
	// keepURL spares a URL the guest's general rule: it replaces itself, and the longest match wins.
	keepURL = "[url %q]\n\tinsteadOf = %[1]s\n"
)

// GitConfig returns the settings that make a guest's git offer each secret to that secret's hosts, and
// reach the hosts that rules name over HTTPS where a URL is in SSH form. A host keeps SSH if a rule
// names its port 22, and so does an ssh:// URL if a rule names its port.
func GitConfig(p policy.Policy, secrets []spec.Secret) string {
	var text strings.Builder
	for _, s := range secrets {
		for _, rule := range s.Rules() {
			schemes := []string{"https"}
			if rule.Host.Name == policy.HostName {
				schemes = append(schemes, "http")
			}
			for _, scheme := range schemes {
				// git asks only after a server has demanded a login, and prefers a user's name in the URL.
				fmt.Fprintf(&text, "[credential \"%s://%s\"]\n\tusername = x-access-token\n\thelper = \"!offer() { echo password=%s; }; offer\"\n",
					scheme, rule.Host, Placeholder(s.Name))
			}
		}
	}
	keepsSSH := map[string]bool{}
	for _, rule := range p.Rules {
		if rule.Host.Port == sshPort {
			keepsSSH[hostOf(rule.Host)] = !rule.Deny
		}
	}
	for _, rule := range p.Rules {
		host, port := hostOf(rule.Host), rule.Host.Port
		if host == "" || rule.Deny || rule.ReadOnly {
			continue
		}
		if port != 0 && !isWeb(port) {
			fmt.Fprintf(&text, keepURL, fmt.Sprintf("ssh://git@%s:%d/", host, port))
		}
		for _, form := range []string{"git@" + host + ":", "ssh://git@" + host + "/", "git+ssh://git@" + host + "/"} {
			if keepsSSH[host] {
				fmt.Fprintf(&text, keepURL, form)
			} else if port == 0 || port == 443 {
				fmt.Fprintf(&text, "[url \"https://%s/\"]\n\tinsteadOf = %s\n", host, form)
			}
		}
	}
	return text.String()
}

// hostOf returns the one host that p matches, or "".
func hostOf(p policy.Pattern) string {
	switch {
	case p.Prefix.IsSingleIP():
		return p.Prefix.Addr().String()
	case strings.HasPrefix(p.Name, "*"):
		return ""
	}
	return p.Name
}
