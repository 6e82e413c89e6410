package mirrors

import (
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
)

const (
	dockerTool = "Docker"
	// Images without a registry in their name are at hubName, which Docker reaches at hubURL.
	hubName, hubURL = "docker.io", "https://registry-1.docker.io"
)

func (s system) dockerFiles() []string {
	return []string{s.home("XDG_CONFIG_HOME", ".config") + "/docker/daemon.json", "/etc/docker/daemon.json"}
}

// dockerMirrors returns what the host's daemon uses in place of Docker's own registry.
func (s system) dockerMirrors() string {
	for _, name := range s.dockerFiles() {
		var file struct {
			Mirrors []string `json:"registry-mirrors"`
		}
		if json.Unmarshal(s.read(name, maxSettingsSize), &file) == nil && len(file.Mirrors) > 0 {
			return strings.Join(file.Mirrors, " ")
		}
	}
	return ""
}

// WithRegistries returns s with the container registries that a sandbox with these settings may pull from.
func (s Set) WithRegistries(settings spec.Settings) Set {
	all := Set{}
	maps.Copy(all, s)
	if all[dockerDefault] = hubURL; !settings.HasDocker() {
		all[dockerDefault], all[dockerMirror] = "", ""
	}
	var named []string
	for _, r := range spec.Values(settings.Network.Registries) {
		named = append(named, registryURL(r).String())
	}
	all[registries] = strings.Join(named, " ")
	return all
}

// DockerMirrors returns the guest's addresses for the mirrors of Docker's own registry.
func (s Set) DockerMirrors() []string { return strings.Fields(hideTokens(s[dockerMirror])) }

// registryURL returns the guest's address for r. On the host's loopback that is plain HTTP, as it is for Docker.
func registryURL(r spec.Registry) *url.URL {
	host, _ := r.Split()
	u, _ := url.Parse(hubURL)
	if host != hubName && host != "index."+hubName {
		u.Host = host
	}
	if RenameLoopback(u); u.Hostname() == policy.HostName {
		u.Scheme = "http"
	}
	return u
}

// Registry returns the container registry that t serves, if it is among l.
func (l List) Registry(t policy.Target) (Mirror, bool) {
	at := slices.IndexFunc(l, func(m Mirror) bool { return m.Tool == dockerTool && m.Target == t })
	if at < 0 {
		return Mirror{}, false
	}
	return l[at], true
}

// RegistriesAt returns those of named that t serves.
func RegistriesAt(named []spec.Registry, t policy.Target) []spec.Registry {
	return slices.DeleteFunc(slices.Clone(named), func(r spec.Registry) bool {
		at, _ := TargetOf(registryURL(r))
		return at != t
	})
}

// RegistryName returns the name by which the host would know the registry at t.
func RegistryName(t policy.Target) string {
	if hub, _ := TargetOf(registryURL(hubName)); t == hub {
		return hubName
	}
	return strings.Replace(strings.TrimSuffix(t.String(), ":443"), policy.HostName, "localhost", 1)
}
