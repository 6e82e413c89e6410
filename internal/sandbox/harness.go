package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/config"
	"github.com/sandbox/sandbox/internal/harness"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/images"
	"github.com/sandbox/sandbox/internal/images/store"
	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/secrets"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

// NoAgent is the Settings.Agent that takes a harness away.
const NoAgent = "none"

func (r record) hasHarness() bool { return r.Settings.Agent != "" && r.Settings.Agent != NoAgent }

// settings is r.with, the user's own tools, and then the hosts and the key that r's harness needs,
// which the user's own settings overrule.
func (m *Manager) settings(ctx context.Context, r record, opts UpOptions) (record, error) {
	r, warnings, err := m.quietSettings(ctx, r, opts)
	for _, warning := range warnings {
		m.Report.Warnf("%s", warning)
	}
	return r, err
}

func (m *Manager) quietSettings(ctx context.Context, r record, opts UpOptions) (_ record, warnings []string, err error) {
	r, err = r.with(m.forProjectOf(r, opts))
	if r.SignIn = opts.signIn != nil; r.SignIn {
		r.Settings.Network, r.Settings.Agent, r.Browser = *opts.signIn, "", nil
		return r, nil, err
	}
	if err == nil {
		r.Tools, warnings, err = m.allTools(r, opts.Mounts)
	}
	if err == nil && r.hasHarness() {
		r, err = m.withHarness(ctx, r)
	}
	return r, warnings, err
}

func (m *Manager) withHarness(ctx context.Context, r record) (record, error) {
	preset, err := harness.Load(config.ProcessEnv(), r.Settings.Agent)
	if err != nil {
		return r, err
	}
	var needs Network
	source := "the agent " + preset.Name
	for _, host := range preset.Hosts {
		needs.Rules = append(needs.Rules, policy.Rule{Host: host, Source: source})
	}
	chosen := func(c Choice[string]) bool { return slices.Contains(preset.Secrets, c.Value) }
	if len(preset.Secrets) > 0 && !slices.ContainsFunc(slices.Concat(r.Flags.Network.Secrets, r.Settings.Network.Secrets), chosen) {
		name, err := m.findKey(ctx, preset)
		if err != nil {
			return r, err
		}
		needs.Secrets = []Choice[string]{{Value: name, Source: source}}
	}
	r.Settings.Network = r.Settings.Network.over(needs)
	return r, nil
}

// findKey returns the first of a preset's secrets that is stored, else makes one of the first variable that is set.
func (m *Manager) findKey(ctx context.Context, preset harness.Preset) (string, error) {
	store := secrets.Store{Home: m.Home}
	for _, name := range preset.Secrets {
		if _, err := store.Get(name); !errors.Is(err, secrets.ErrNotFound) {
			return name, err
		}
	}
	var hosts []string
	for _, host := range preset.Hosts {
		hosts = append(hosts, host.String())
	}
	for _, name := range preset.Secrets {
		if os.Getenv(name) != "" {
			_, err := store.Set(ctx, secrets.Entry{Name: name, Hosts: hosts, Source: secrets.FromEnv, Variable: name}, "")
			return name, err
		}
	}
	err := fmt.Errorf("%s needs a key, and there is no secret or variable %s", preset.Name, strings.Join(preset.Secrets, " or "))
	return "", hint.With(err, "run `sandbox secret set %s --host %s`", preset.Secrets[0], strings.Join(hosts, ","))
}

func (r record) harnessOrder() diskOrder {
	name := r.Settings.Agent
	return diskOrder{spec.ReadOnlyDisk{Source: "agent " + name, Guest: harness.Preset{Name: name}.Dir()}, func(ctx context.Context, library *images.Library) (store.Recipe, error) {
		preset, err := harness.Load(config.ProcessEnv(), name)
		if err != nil {
			return store.Recipe{}, err
		}
		return preset.Disk(ctx, library)
	}}
}

// furnishing is nil for a sandbox without a harness.
func (r record) furnishing() (*wire.Furnishing, error) {
	if !r.hasHarness() {
		return nil, nil
	}
	preset, err := harness.Load(config.ProcessEnv(), r.Settings.Agent)
	if err != nil {
		return nil, err
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return nil, err
	}
	f, err := preset.Furnishing(home, r.hasMemory())
	// In a live folder they would be written to the host.
	isLive := func(name string) bool {
		return slices.ContainsFunc(r.Mounts, func(m spec.Mount) bool { return within(name, m.Guest) })
	}
	maps.DeleteFunc(f.Files, func(name string, _ []byte) bool { return isLive(path.Join("/home", wire.User, name)) })
	maps.DeleteFunc(f.SystemFiles, func(name, _ string) bool { return isLive(path.Clean(name)) })
	return &f, err
}
