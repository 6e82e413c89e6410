// Package config finds what the user has set up: the state and cache
// directories, the project, and its settings.
package config

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/sandbox/sandbox/internal/hint"
)

// Home returns the directory for what cannot be made again, such as sandboxes.
func Home() (string, error) { return userDir("SANDBOX_HOME", "XDG_DATA_HOME", ".local/share") }

// Cache returns the directory for what can be pulled or built again.
func Cache() (string, error) { return userDir("SANDBOX_CACHE", "XDG_CACHE_HOME", ".cache") }

func userDir(own, xdg, belowHome string) (string, error) {
	if dir := os.Getenv(own); dir != "" {
		return filepath.Abs(dir)
	}
	if dir := os.Getenv(xdg); filepath.IsAbs(dir) {
		return filepath.Join(dir, "sandbox"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", hint.With(errors.New("HOME is not set"), "set HOME, or %s", own)
	}
	return filepath.Abs(filepath.Join(home, belowHome, "sandbox"))
}
