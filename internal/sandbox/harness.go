package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/harness"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/login"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/secrets"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/state"
	"github.com/sandbox/sandbox/internal/wire"
)

var errNoKey = errors.New("needs a key")

// withHarness adds the hosts and the key that r's harness needs. The user's own settings overrule them.
func (m *Manager) withHarness(ctx context.Context, r state.Record, oldSecrets []string) (state.Record, error) {
	preset, err := harness.Load(m.Env, r.Settings.Agent)
	if err != nil {
		return r, err
	}
	var needs spec.Settings
	source := "the agent " + preset.Name
	for _, host := range preset.Hosts {
		needs.Network.Rules = append(needs.Network.Rules, policy.Rule{Host: host, Source: source})
	}
	chosen := func(c spec.Choice[string]) bool {
		return slices.Contains(preset.Secrets, c.Value) || c.Value == preset.Login.Secret
	}
	if len(preset.Secrets) > 0 && !slices.ContainsFunc(slices.Concat(r.Flags.Network.Secrets, r.Settings.Network.Secrets), chosen) {
		// A key that turns up later does not take the login from an agent that may be using it.
		name := preset.Login.Secret
		if !slices.Contains(oldSecrets, name) || !preset.IsLoggedIn(m.Env) {
			if name, err = m.findKey(ctx, preset); err != nil {
				return r, err
			}
		}
		needs.Network.Secrets = []spec.Choice[string]{{Value: name, Source: source}}
	}
	r.Settings.Settings = r.Settings.Over(needs)
	return r, nil
}

// findKey returns the first of a preset's secrets that is stored, else makes one of the first variable that is set,
// else returns its login.
func (m *Manager) findKey(ctx context.Context, preset harness.Preset) (string, error) {
	for _, name := range preset.Secrets {
		if _, err := m.secrets().Get(name); !errors.Is(err, secrets.ErrNotFound) {
			return name, err
		}
	}
	hosts := preset.HostNames()
	for _, name := range preset.Secrets {
		if m.Env.Get(name) != "" {
			_, err := m.secrets().Set(ctx, secrets.Entry{Name: name, Hosts: hosts, Source: secrets.FromEnv, Variable: name}, "")
			return name, err
		}
	}
	if preset.IsLoggedIn(m.Env) {
		return preset.Login.Secret, nil
	}
	err := fmt.Errorf("%s %w, and there is no secret or variable %s", preset.Name, errNoKey, strings.Join(preset.Secrets, " or "))
	advice := fmt.Sprintf("run `sandbox secret set %s --host %s`", preset.Secrets[0], hostArgument(hosts))
	if preset.Login.Secret != "" {
		advice += "; or, for a subscription, " + preset.HostLogin(m.Env).Advice()
	}
	return "", hint.With(err, "%s", advice)
}

// hostArgument quotes a wildcard, which a shell would take for its own.
func hostArgument(hosts []string) string {
	text := strings.Join(hosts, ",")
	if strings.Contains(text, "*") {
		return "'" + text + "'"
	}
	return text
}

// harnessSetup is nil for a sandbox without a harness.
func (m *Manager) harnessSetup(r state.Record, used *login.Login) (*wire.HarnessSetup, error) {
	if !r.HasHarness() {
		return nil, nil
	}
	preset, err := harness.Load(m.Env, r.Settings.Agent)
	if err != nil {
		return nil, err
	}
	if m.Env.Get("HOME") == "" {
		return nil, hint.With(errors.New("HOME is not set"), "set it, since the settings of %s are copied from there", preset.Name)
	}
	if used != nil {
		account, err := used.Account()
		if err != nil {
			return nil, hint.With(err, "%s", cmp.Or(hint.Of(err), "`--no-secret "+used.Name+"` does without it"))
		}
		preset = preset.WithLogin(account)
	}
	setup, err := preset.Setup(m.Env.Get("HOME"), r.HasMemory())
	maps.DeleteFunc(setup.Files, func(name string, _ []byte) bool { return isHostsFolder(r, inGuestHome(name)) })
	maps.DeleteFunc(setup.SystemFiles, func(name, _ string) bool { return isHostsFolder(r, path.Clean(name)) })
	return &setup, err
}

func inGuestHome(name string) string { return path.Join("/home", wire.User, name) }

// isHostsFolder reports whether a guest's path is in a live folder, where a file would be written to the host, or on a read-only disk.
func isHostsFolder(r state.Record, name string) bool {
	return slices.ContainsFunc(r.Mounts, func(m spec.Mount) bool { return spec.Within(name, m.Guest) }) ||
		slices.ContainsFunc(r.ReadOnlyDisks(), func(disk spec.ReadOnlyDisk) bool { return spec.Within(name, disk.Guest) })
}
