// Package mirrors finds the package mirrors that a guest may download from by default.
// But for Docker's registry it has no list of its own: it asks the package managers, and reads their files.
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

// Set holds settings by key, which is the name of the setting's variable if it has one. It holds no
// password, but a URL's path may have a token, so only Env and Files are for a guest.
type Set map[string]string

// Debian is the key of the mirror that an image was built from.
const Debian = "debian"

// The other keys that the code refers to.
const (
	aptSources      = "apt"
	apkRepositories = "apk"
	// hostApt has the host's own sources. They allow nothing, and supply the tokens of an image's.
	hostApt       = "host_apt"
	npmRegistry   = "npm_config_registry"
	yarnDefault   = "yarn"
	pipIndex      = "PIP_INDEX_URL"
	pipExtra      = "PIP_EXTRA_INDEX_URL"
	pipTrusted    = "PIP_TRUSTED_HOST"
	pipFiles      = "pip_files"
	uvIndex       = "UV_DEFAULT_INDEX"
	uvExtra       = "UV_INDEX"
	uvDefault     = "uv"
	cargoDefault  = "cargo"
	cargoMirror   = "cargo_mirror"
	mavenDefault  = "maven"
	mavenMirror   = "maven_mirror"
	dockerDefault = "docker"
	dockerMirror  = "docker_mirror"
	registries    = "registries"
)

// settings lists the keys of a Set.
var settings = []struct {
	key, tool  string
	variable   bool   // the guest is given it
	replacedBy string // a key that makes this one unused
}{
	{key: Debian, tool: "apt"}, {key: aptSources, tool: "apt"}, {key: hostApt}, {key: apkRepositories, tool: "apk"},
	{key: "GOPROXY", tool: "go", variable: true}, {key: "GOSUMDB", tool: "go", variable: true},
	{key: "GOPRIVATE", tool: "go", variable: true}, {key: "GONOSUMDB", tool: "go", variable: true},
	{key: npmRegistry, tool: "npm", variable: true}, {key: yarnDefault, tool: "yarn"},
	{key: pipIndex, tool: "pip", variable: true}, {key: pipExtra, tool: "pip", variable: true},
	{key: pipTrusted, tool: "pip", variable: true}, {key: pipFiles, tool: "pip"},
	{key: uvIndex, tool: "uv", variable: true}, {key: uvExtra, tool: "uv", variable: true}, {key: uvDefault, tool: "uv", replacedBy: uvIndex},
	{key: cargoMirror, tool: "cargo"}, {key: cargoDefault, tool: "cargo", replacedBy: cargoMirror},
	{key: mavenMirror, tool: "Maven"}, {key: mavenDefault, tool: "Maven", replacedBy: mavenMirror},
	{key: dockerMirror, tool: dockerTool}, {key: dockerDefault, tool: dockerTool, replacedBy: dockerMirror}, {key: registries, tool: dockerTool},
}

// urls matches each URL of a list, however the tool separates them.
var urls = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)https?://(?:[^\s/]*@)?[^\s,|]+`) })

// Parse reads the output of Script.
func Parse(output string) Set {
	set := Set{}
	for line := range strings.Lines(output) {
		if key, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok {
			set.put(key, value)
		}
	}
	return set
}

func (s Set) put(key, value string) { s[key] = urls().ReplaceAllStringFunc(value, withoutLogin) }

// withoutLogin returns a URL without its user, password and query. An address of the host itself is
// replaced with the guest's name for the host.
func withoutLogin(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	u.User, u.RawQuery = nil, ""
	RenameLoopback(u)
	return u.String()
}

// RenameLoopback replaces an address of the host itself with the guest's name for the host.
func RenameLoopback(u *url.URL) {
	if addr, _ := netip.ParseAddr(u.Hostname()); addr.IsLoopback() || u.Hostname() == "localhost" {
		u.Host = net.JoinHostPort(policy.HostName, port(u))
	}
}

// ForGuest returns a mirror's URL as a guest may see it: without a login, and with its tokens hidden.
func ForGuest(address string) string { return hideTokens(withoutLogin(address)) }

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
	isLocal := func(m Mirror) bool { return m.Target.Name == "" || m.Target.Name == policy.HostName }
	for key, value := range image {
		if key == Debian || !slices.ContainsFunc(Set{key: value}.List(), isLocal) {
			both[key] = value
		}
	}
	maps.Copy(both, s)
	return both
}

// List returns a Mirror for each URL that is in use.
func (s Set) List() (list List) {
	for _, setting := range settings {
		value := s[setting.key]
		if name, _, _ := strings.Cut(value, "+"); setting.key == "GOSUMDB" && strings.Contains(name, ".") && !strings.Contains(value, " ") {
			value = "https://" + name // it has a URL only if that is not its name
		}
		if !strings.Contains(value, "://") || setting.replacedBy != "" && s[setting.replacedBy] != "" {
			continue
		}
		for _, address := range urls().FindAllString(value, -1) {
			u, err := url.Parse(address)
			if err != nil {
				continue
			}
			if target, ok := TargetOf(u); ok {
				isTrusted := func(host string) bool { return host == u.Host || host == u.Hostname() }
				list = append(list, Mirror{
					Tool: setting.tool, URL: u, Target: target, tokens: tokensOf(u),
					isUnverified: setting.tool == "pip" && slices.ContainsFunc(strings.Fields(s[pipTrusted]), isTrusted),
				})
			}
		}
	}
	return list
}

// Rules returns the rules that allow downloads from each mirror, on its own port.
func (s Set) Rules() (rules []policy.Rule) {
	for _, m := range s.List() {
		rule := m.RuleFor(m.Target)
		if m.Tool != "" && !slices.ContainsFunc(rules, func(r policy.Rule) bool { return r.Host == rule.Host }) {
			rules = append(rules, rule)
		}
	}
	return rules
}
