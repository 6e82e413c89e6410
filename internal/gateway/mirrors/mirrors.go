// Package mirrors finds the package mirrors that a guest may reach by default.
// It has no list of its own: it asks the package managers.
package mirrors

import (
	"cmp"
	_ "embed"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sandbox/sandbox/internal/policy"
)

// Script is a shell script whose output Parse reads.
//
//go:embed ask.sh
var Script string

// Set holds settings by the name of their variable. It holds no password.
type Set map[string]string

// Debian is the key of apt's mirror.
const Debian = "debian"

// settings lists the keys of a Set.
var settings = []struct {
	key, tool string
	variable  bool // the guest is given it
}{
	{Debian, "apt", false},
	{"GOPROXY", "go", true}, {"GOSUMDB", "go", true}, {"GOPRIVATE", "go", true}, {"GONOSUMDB", "go", true},
	{"npm_config_registry", "npm", true},
	{"PIP_INDEX_URL", "pip", true}, {"PIP_EXTRA_INDEX_URL", "pip", true}, {"PIP_TRUSTED_HOST", "pip", true}, {"pip_files", "pip", false},
}

// urls matches each URL of a list, however the tool separates them.
var urls = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)https?://(?:[^\s/]*@)?[^\s,|]+`) })

// Parse reads the output of Script.
func Parse(output string) Set {
	set := Set{}
	for line := range strings.Lines(output) {
		if key, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok {
			set[key] = urls().ReplaceAllStringFunc(value, ForGuest)
		}
	}
	return set
}

// ForGuest returns a mirror's URL without its credentials. An address of the host itself is
// replaced with the guest's name for the host.
func ForGuest(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	u.User, u.RawQuery = nil, ""
	if addr, _ := netip.ParseAddr(u.Hostname()); addr.IsLoopback() || u.Hostname() == "localhost" {
		u.Host = net.JoinHostPort(policy.HostName, port(u))
	}
	return u.String()
}

func port(u *url.URL) string {
	if u.Scheme == "http" {
		return cmp.Or(u.Port(), "80")
	}
	return cmp.Or(u.Port(), "443")
}

// Over returns the host's set s, with the image's settings for the tools that did not answer. An
// image's settings cannot allow an IP address, or a port of the host.
func (s Set) Over(image Set) Set {
	both := Set{}
	isLocal := func(r policy.Rule) bool { return r.Host.Name == "" || r.Host.Name == policy.HostName }
	for key, value := range image {
		if key == Debian || !slices.ContainsFunc(Set{key: value}.Rules(), isLocal) {
			both[key] = value
		}
	}
	maps.Copy(both, s)
	return both
}

// Env returns the variables that make a guest's tools use the mirrors.
func (s Set) Env() (env []string) {
	for _, setting := range settings {
		value := s[setting.key]
		if setting.key == "PIP_TRUSTED_HOST" && strings.Contains(s["PIP_INDEX_URL"]+s["PIP_EXTRA_INDEX_URL"], "http://"+policy.HostName) {
			value = strings.TrimSpace(value + " " + policy.HostName) // as pip trusts localhost
		}
		if setting.variable && value != "" {
			env = append(env, setting.key+"="+value)
		}
	}
	return env
}

// Rules returns the rules that allow each mirror, on its own port.
func (s Set) Rules() (rules []policy.Rule) {
	for _, setting := range settings {
		value := s[setting.key]
		if name, _, _ := strings.Cut(value, "+"); setting.key == "GOSUMDB" && strings.Contains(name, ".") && !strings.Contains(value, " ") {
			value = "https://" + name // it has a URL only if that is not its name
		}
		if !strings.Contains(value, "://") {
			continue
		}
		for _, address := range urls().FindAllString(value, -1) {
			if host, ok := pattern(address); ok && !slices.ContainsFunc(rules, func(r policy.Rule) bool { return r.Host == host }) {
				rules = append(rules, policy.Rule{Host: host, Source: setting.tool + "'s mirror"})
			}
		}
	}
	return rules
}

func pattern(address string) (policy.Pattern, bool) {
	u, err := url.Parse(address)
	if err != nil || strings.Contains(u.Host, "*") {
		return policy.Pattern{}, false
	}
	host, err := policy.ParsePattern(net.JoinHostPort(u.Hostname(), port(u)))
	return host, err == nil
}
