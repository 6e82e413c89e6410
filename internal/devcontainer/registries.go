package devcontainer

import (
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/spec"
)

// Repositories returns those that a guest is likely to pull from and that name a registry: the bases of
// the Dockerfile, and the images of the other services. It is for a person to check, and may lack some.
func (c *Config) Repositories() (all []string) {
	var refs []string
	if c.Dockerfile.Path != "" {
		text, _, _ := c.read(c.Dockerfile.Path) // the build says what is wrong
		for line := range strings.Lines(string(text)) {
			words := slices.DeleteFunc(strings.Fields(line), func(word string) bool { return strings.HasPrefix(word, "--") })
			if len(words) > 1 && strings.EqualFold(words[0], "FROM") {
				refs = append(refs, words[1])
			}
		}
	}
	if c.compose != nil {
		for _, name := range c.compose.companions {
			refs = append(refs, c.compose.services[name].Image)
		}
	}
	setting := spec.Lookup("registry")
	for _, ref := range refs {
		// A guest has other names for the host's loopback.
		isRemote := isInRegistry(ref) && !strings.HasPrefix(ref, "localhost") && !strings.HasPrefix(ref, "127.") && !strings.HasPrefix(ref, "host.sandbox.internal")
		if name := withoutVersion(ref); isRemote && setting.Set(&spec.Settings{}, setting.Input, name) == nil {
			all = append(all, name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(all)))
}
