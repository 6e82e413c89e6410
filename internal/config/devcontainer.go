package config

import (
	"cmp"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/sandbox/sandbox/internal/devcontainer"
	"github.com/sandbox/sandbox/internal/spec"
)

func (f *File) loadDevcontainer() error {
	project, err := filepath.EvalSymlinks(filepath.Dir(f.Path))
	if err != nil {
		return err
	}
	secrets := spec.Values(f.Settings.Network.Secrets)
	c, err := devcontainer.Load(project, f.Devcontainer, func(name string) string {
		if slices.Contains(secrets, name) {
			return "" // the guest gets a placeholder under that name
		}
		return f.env.Get(name)
	})
	if err != nil {
		return fmt.Errorf("%s: devcontainer: %w", f.Path, err)
	}
	f.Container, f.Inherited.Image = c, cmp.Or(c.Image, "./"+c.Dockerfile.Path)
	if c.NeedsDocker {
		f.Inherited.Docker = new(true)
	}
	for _, port := range c.Ports {
		f.Inherited.Network.Ports = append(f.Inherited.Network.Ports, spec.Choice[spec.Port]{Value: port})
	}
	if f.Inherited.CPUs = min(c.CPUs, runtime.NumCPU()); f.Inherited.Check() != nil {
		f.Inherited.CPUs = 0
	}
	if c.CPUs > f.Inherited.CPUs {
		c.Unsupported = append(c.Unsupported, fmt.Sprintf("hostRequirements.cpus: a sandbox here cannot have %d", c.CPUs))
	}
	if f.Inherited.RAM = c.RAM; f.Inherited.Check() != nil {
		if f.Inherited.RAM = 0; c.RAM > spec.Defaults.RAM {
			c.Unsupported = append(c.Unsupported, fmt.Sprintf("hostRequirements.memory: a sandbox here cannot have %v", c.RAM))
		}
	}
	return nil
}

// inheritedOver returns f.Inherited for use over the user's settings. Its sizes are minimums, and so never lower those.
func (f File) inheritedOver(users spec.Settings) spec.Settings {
	s := f.Inherited
	if s.CPUs <= cmp.Or(users.CPUs, spec.Defaults.CPUs) {
		s.CPUs = 0
	}
	if s.RAM <= cmp.Or(users.RAM, spec.Defaults.RAM) {
		s.RAM = 0
	}
	return s
}

// InstallPatterns returns InstallInputs with those that the devcontainer's commands add.
func (f File) InstallPatterns() []string {
	if f.Container == nil {
		return f.InstallInputs
	}
	return append(f.Container.InstallInputs(), f.InstallInputs...)
}

// Unsupported says for people what of the devcontainer has no effect.
func (f File) Unsupported() []string {
	if f.Container == nil {
		return nil
	}
	return f.Container.Unsupported
}
