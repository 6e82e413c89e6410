package spec

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/policy"
)

// HasDocker reports whether the guest is to run a Docker daemon.
func (s Settings) HasDocker() bool { return s.Docker != nil && *s.Docker }

func parseSwitch(text string) (*bool, error) {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return nil, fmt.Errorf("%q is neither true nor false", text)
	}
	return &on, nil
}

func describeSwitch(on *bool) string { return strconv.FormatBool(*on) }

func dockerDiffers(have, want string) string {
	switch has, wants := have == "true", want == "true"; {
	case has == wants:
		return ""
	case wants:
		return "no Docker, which can be added only at a boot"
	default:
		return "Docker, which can be removed only at a boot"
	}
}

// Registry is a container registry as Docker spells it, perhaps with the beginning of its repositories' names.
type Registry string

// Split returns its HOST[:PORT], and the prefix, which may be "".
func (r Registry) Split() (host, prefix string) {
	host, prefix, _ = strings.Cut(string(r), "/")
	return host, prefix
}

// RepositoryPattern matches the name of a repository in a registry.
const RepositoryPattern = `[a-z0-9][a-z0-9._-]*(?:/[a-z0-9][a-z0-9._-]*)*`

var registryPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:(?:localhost|[a-z0-9-]+(?:\.[a-z0-9-]+)+)(?::[0-9]+)?|[a-z0-9-]+:[0-9]+)(?:/` + RepositoryPattern + `)?$`)
})

func parseRegistry(text string) (Registry, error) {
	r := Registry(strings.TrimSuffix(strings.ToLower(text), "/"))
	host, _ := r.Split()
	if _, err := policy.ParsePattern(host); err != nil || !registryPattern().MatchString(string(r)) {
		return "", hint.With(fmt.Errorf("%.100q is not a registry", text), "write it as in an image's name, without a tag: registry.example.com or registry.example.com/team")
	}
	return r, nil
}

func removeRegistry(s *Settings, text string) error {
	r, err := parseRegistry(text)
	s.Network.Registries = append(s.Network.Registries, Choice[Registry]{Value: r, Off: true})
	return err
}
