package config

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/devcontainer"
	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/spec"
)

// ParseFlags turns the values of flags, by name, into settings. Any mistake is a usage error.
func (e Env) ParseFlags(given map[string][]string) (settings spec.Settings, err error) {
	for _, setting := range spec.Table {
		for _, input := range setting.Inputs() {
			for _, text := range given[input.Flag] {
				if text != "" && input.Form == spec.Path {
					text = e.Abs(text)
				}
				if input.Form == spec.Variables && !strings.Contains(text, "=") && spec.CheckVariable(text) == nil {
					if e.Get(text) == "" {
						continue
					}
					text += "=" + e.Get(text)
				}
				if input.Form == spec.FileContents {
					if text == "" {
						continue
					}
					if text, err = readFlagFile(e.Abs(text)); err != nil {
						return settings, hint.With(err, "--%s takes a file that is not empty", input.Flag)
					}
				}
				if err := setting.Set(&settings, input, text); err != nil {
					return settings, errcode.Usage.Wrap(fmt.Errorf("--%s: %w", input.Flag, err))
				}
			}
		}
	}
	return settings, errcode.Usage.Wrap(cmp.Or(settings.Check(), spec.CheckDistinct(spec.Values(settings.Network.Ports))))
}

// readFlagFile refuses an empty file. As a session policy, that would leave a role as wide as it is.
func readFlagFile(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, int64(maxFileSize)))
	if err == nil && strings.TrimSpace(string(text)) == "" {
		err = fmt.Errorf("%s is empty", path)
	}
	return string(text), err
}

// Resolve ranks flags over environment variables, those over the project's file, that over its
// devcontainer.json, and that over the user's file.
func (e Env) Resolve(flags spec.Settings, project File) (spec.Resolved, error) {
	users, err := e.LoadUser()
	if err != nil {
		return spec.Resolved{}, err
	}
	layers := []spec.Layer{{Source: UserFileName, Settings: users.Settings}, {Source: devcontainer.FileName, Settings: project.inheritedOver(users.Settings)}, {Source: FileName, Settings: project.Settings}}
	for _, setting := range spec.Table {
		if setting.Variable == "" || e.Get(setting.Variable) == "" {
			continue
		}
		layer := spec.Layer{Source: setting.Variable}
		if err := setting.Set(&layer.Settings, setting.Input, e.Get(setting.Variable)); err != nil {
			return spec.Resolved{}, fmt.Errorf("%s: %w", setting.Variable, err)
		}
		layers = append(layers, layer)
	}
	return spec.Resolve(append(layers, spec.Layer{Source: spec.FromFlag, Settings: flags})...)
}

// BootTimeout returns SANDBOX_BOOT_TIMEOUT, or 0 if it is not set.
func (e Env) BootTimeout() (time.Duration, error) {
	text := e.Get("SANDBOX_BOOT_TIMEOUT")
	timeout, err := time.ParseDuration(text)
	if text != "" && (err != nil || timeout <= 0) {
		return 0, hint.With(fmt.Errorf("SANDBOX_BOOT_TIMEOUT is %q", text), "set it to a duration such as 5m")
	}
	return timeout, nil
}
