package browser

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/tools"
)

const askUser = "ask the user to add it to %s in the [browser] table of sandbox.toml, and to run `sandbox up`"

func checkGrant(g spec.Browser, l Lease) error {
	switch {
	case l.Identity == "" && l.Write:
		return tools.WithExit(hint.With(errors.New("--write needs an identity to save"), "add --identity NAME"), tools.ExitUsage)
	case l.Identity == "" || slices.Contains(g.Write, l.Identity):
		return nil
	case l.Write:
		return tools.WithExit(hint.With(fmt.Errorf("this sandbox may not write the identity %.80q", l.Identity), askUser, "write"), tools.ExitRefused)
	case !slices.Contains(g.Identities, l.Identity):
		return tools.WithExit(hint.With(fmt.Errorf("this sandbox may not use the identity %.80q", l.Identity), askUser, "identities"), tools.ExitRefused)
	}
	return nil
}

// describeGrant tells an agent which hosts, identities and secrets it may use.
func describeGrant(g spec.Browser) string {
	var text strings.Builder
	line := func(title string, items []string) {
		if len(items) == 0 {
			items = []string{"none"}
		}
		fmt.Fprintf(&text, "%s: %s\n", title, strings.Join(items, ", "))
	}
	line("Hosts it can reach", g.Hosts())
	line("Identities", slices.Compact(slices.Sorted(slices.Values(slices.Concat(g.Identities, g.Write)))))
	line("Identities for --write", g.Write)
	line("Secrets for `tools secret fill`", g.Rules.Secrets)
	return text.String()
}

// Cure returns the command that would lift a denial of a browser's gateway.
func Cure(d policy.Denial) string {
	if d.Allow == "" {
		return ""
	}
	return fmt.Sprintf("sandbox up, with %q added to allow in [browser]", d.Allow)
}
